"""Splitting rows or clones into training, validation and test. Small sets need exact shares, not lots."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from bibridge.config.settings import ProperShare, Settings
from bibridge.data.sources import SPLITS
from bibridge.data.split_names import UnknownSplit, parse_split
from bibridge.runtime.errors import BibridgeError

_FEWEST_TO_SPLIT = 5


class HoldOutSettings(Settings):
    validation_share: ProperShare = 0.1
    test_share: ProperShare = 0.1
    split_seed: NonNegativeInt = 0
    """Apart from train.seed, so that runs with different seeds are tested on the same data."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share must leave something to train on")
        return self


def split_ranks(texts: Sequence[str], where: str, cure: str) -> np.ndarray:
    """The rank of each split that the user named. An empty cell is training data."""
    try:
        ranks = {text: SPLITS.index(parse_split(text) or "train") for text in dict.fromkeys(texts)}
    except UnknownSplit as error:
        raise BibridgeError(f"In {where}, {error}. {cure}") from None
    return np.array([ranks[text] for text in texts], np.int64)


def draw_splits(named: np.ndarray, settings: HoldOutSettings, pinned: np.ndarray | None = None) -> np.ndarray:
    """The name of each item's split. A split that the `named` ranks lack is drawn from the training items.

    `pinned` marks those that are never drawn.
    """
    ranks = named.copy()
    free = np.random.default_rng(settings.split_seed).permutation(len(ranks))
    free = free[(ranks if pinned is None else ranks + pinned)[free] == 0]
    for rank, share in enumerate((settings.validation_share, settings.test_share), start=1):
        if share and not (named == rank).any():
            wanted = max(round(share * len(ranks)), int(len(ranks) >= _FEWEST_TO_SPLIT))
            drawn, free = np.split(free, [max(0, min(wanted, int((ranks == 0).sum()) - 1))])
            ranks[drawn] = rank
    return np.array(SPLITS)[ranks]


def count_splits(splits: np.ndarray) -> str:
    return ", ".join(f"{(splits == split).sum():,} {split}" for split in SPLITS)

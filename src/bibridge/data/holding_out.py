"""Splitting rows or clones into training, validation and test. The shares are exact, as small sets need."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from bibridge.config.settings import ProperShare, Settings
from bibridge.data.sources import SPLITS
from bibridge.data.split_names import UnknownSplit, parse_split
from bibridge.runtime.errors import BibridgeError

COPY = "copy"
_FEWEST_TO_SPLIT = 5


class HoldOutSettings(Settings):
    validation_share: ProperShare = 0.1
    """The share that is held out for validation, unless the data names such a split."""
    test_share: ProperShare = 0.1
    """The same for the test split."""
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


def draw_splits(
    named: np.ndarray,
    settings: HoldOutSettings,
    pinned: np.ndarray | None = None,
    contents: Iterable[Hashable] | None = None,
) -> np.ndarray:
    """The name of each item's split. A split that the `named` ranks lack is drawn from the training items.

    `pinned` marks those that are never drawn. Items with equal `contents` are copies, and are drawn together.
    A training item whose copy the user held out gets `COPY`, and so is in no split.
    """
    places = np.arange(len(named))
    seen: dict[Hashable, int] = {}
    first = places if contents is None else np.fromiter(map(seen.setdefault, contents, count()), np.int64)
    is_first, ranks, kept = first == places, np.zeros_like(named), np.zeros(len(named), bool)
    np.maximum.at(ranks, first, named)
    if pinned is not None:
        kept[first[pinned.astype(bool)]] = True
    is_copy, distinct = (named == 0) & (ranks[first] > 0), int(is_first.sum())

    free = np.random.default_rng(settings.split_seed).permutation(len(ranks))
    free = free[(is_first & (ranks == 0) & ~kept)[free]]
    for rank, share in enumerate((settings.validation_share, settings.test_share), start=1):
        if share and not (named == rank).any():
            wanted = max(round(share * distinct), int(distinct >= _FEWEST_TO_SPLIT))
            drawn, free = np.split(free, [max(0, min(wanted, int((ranks[is_first] == 0).sum()) - 1))])
            ranks[drawn] = rank
    return np.array([*SPLITS, COPY])[np.where(is_copy, len(SPLITS), np.where(named, named, ranks[first]))]


def count_splits(splits: np.ndarray) -> str:
    counts = ", ".join(f"{(splits == split).sum():,} {split}" for split in SPLITS)
    copies = (splits == COPY).sum()
    return counts + (f" ({copies:,} copies of held-out rows are left out)" if copies else "")

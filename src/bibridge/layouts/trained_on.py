"""Knowing a model's training pairs again, when it is scored on other data than it was trained with."""

import hashlib
import heapq
from collections.abc import Hashable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from bibridge.data.sources import SPLITS
from bibridge.runtime.errors import BibridgeError

_HASHES_KEPT = 256


def training_hashes(contents: Sequence[Hashable], splits: np.ndarray) -> dict[str, Any]:
    """For the model's history: short hashes of a random few, which tell nothing to one who lacks the pairs."""
    hashes = set(map(_hash, compress(contents, splits == "train")))
    return {"hashes": {"training_pairs": heapq.nsmallest(_HASHES_KEPT, hashes)}}


def require_unseen(
    history: Mapping[str, Any], contents: Sequence[Hashable], named: np.ndarray, split: str
) -> None:
    """Refuse to score training pairs as held out. Only a split that the data `named` stands apart from the rest."""
    if split in ("train", "all"):
        return
    is_scored = named == SPLITS.index(split)
    scored = compress(contents, is_scored) if is_scored.any() else contents
    if seen := set(history.get("hashes", {}).get("training_pairs", ())).intersection(map(_hash, scored)):
        raise BibridgeError(
            f"This is not the data that the model was trained with, but at least {len(seen):,} of the pairs to "
            "score were trained on. Give that very data, or only new pairs, or score them anyway with --split all."
        )


def _hash(content: Hashable) -> str:
    return hashlib.blake2b(repr(content).encode(), digest_size=6).hexdigest()

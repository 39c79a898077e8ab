"""Finding held-out items that are also among the training rows, under another name.

A hold-out by name cannot see a copy. Finding them afterwards costs 8 bytes an item on the disk, and memory for the
held-out items alone.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from bibridge.data.shards import X1_OF_PAIR, ShardSummary, read_array
from bibridge.data.sources import Split

DIGESTS = "digest_of_image"


def item_digests(items: np.ndarray) -> np.ndarray:
    """Equal for items that the codec sees as the same numbers, whatever files they came in."""
    digests = b"".join(hashlib.sha256(item.tobytes()).digest()[:8] for item in items)
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def find_copies(shards: Mapping[Path, ShardSummary], splits: Iterable[Split]) -> np.ndarray:
    """The sorted digests that are in both the training rows and those `splits`."""
    held = [_digests(folder, shard.rows_of(split)) for split in splits for folder, shard in shards.items()]
    distinct = np.unique(np.concatenate(held))
    trained_on = np.zeros(len(distinct), bool)
    for folder, shard in shards.items() if len(distinct) else ():
        digests = _digests(folder, shard.rows_of("train"))
        trained_on[np.searchsorted(distinct, digests[are_among(digests, distinct)])] = True
    return distinct[trained_on]


def places_of(copies: np.ndarray, folder: Path, rows: range) -> list[int]:
    return np.flatnonzero(are_among(_digests(folder, rows), copies)).tolist() if len(copies) else []


def are_among(digests: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """`copies` is sorted and not empty."""
    return copies[np.searchsorted(copies, digests) % len(copies)] == digests


def _digests(folder: Path, rows: range) -> np.ndarray:
    """Of each pair's entry. Empty for a shard that was written without digests."""
    if not rows or not (folder / f"{DIGESTS}.npy").is_file():
        return np.empty(0, np.uint64)
    return read_array(folder, DIGESTS)[read_array(folder, X1_OF_PAIR)[rows.start : rows.stop]]

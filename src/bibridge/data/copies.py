"""Finding validation images that are also trained on, under another name.

The hold-out goes by name, which cannot see a copy. Leaving the copies out of validation afterwards costs
8 bytes an image, and memory for the validation images alone.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bibridge.data.shards import X1_OF_PAIR, ShardSummary, map_arrays

DIGESTS = "digest_of_image"


def pixel_digests(squares: np.ndarray) -> list[int]:
    """Equal for images that the codec sees as the same pixels, whatever files they came in."""
    return [int.from_bytes(hashlib.sha256(square.tobytes()).digest()[:8]) for square in squares]


def find_copies(shards: Mapping[Path, ShardSummary]) -> np.ndarray:
    """The sorted digests that are in both the training and the validation rows."""
    held = [digests_of(folder, shard.rows_of("validation")) for folder, shard in shards.items()]
    distinct = np.unique(np.concatenate(held))
    trained_on = np.zeros(len(distinct), bool)
    for folder, shard in shards.items() if len(distinct) else ():
        digests = digests_of(folder, shard.rows_of("train"))
        places = np.searchsorted(distinct, digests) % len(distinct)
        trained_on[places[distinct[places] == digests]] = True
    return distinct[trained_on]


def without_copies(folder: Path, rows: range, copies: np.ndarray) -> range | np.ndarray:
    if not len(copies) or not len(digests := digests_of(folder, rows)):
        return rows
    return np.asarray(rows)[copies[np.searchsorted(copies, digests) % len(copies)] != digests]


def digests_of(folder: Path, rows: range) -> np.ndarray:
    """Of each pair's image. Empty for a shard that was written without digests."""
    if not rows or not (folder / f"{DIGESTS}.npy").is_file():
        return np.empty(0, np.uint64)
    arrays = map_arrays(folder, (DIGESTS, X1_OF_PAIR))
    return np.asarray(arrays[DIGESTS][arrays[X1_OF_PAIR][rows.start : rows.stop]])

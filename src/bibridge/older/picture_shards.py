"""The shards of paired pictures in version 2, which had one array of heights and widths for both sides."""

from pathlib import Path

import numpy as np

from bibridge.data.shards import X1_OF_PAIR, StoredArray, read_array
from bibridge.runtime.files import atomic


def add_shapes(shard: Path) -> None:
    """Such a store is always a run's own, so it can be written to. Nothing in it is changed."""
    sizes = read_array(shard, "layout")[:, :2]
    arrays = {X1_OF_PAIR: np.arange(len(sizes), dtype=np.int32)}
    for side in ("x0", "x1"):
        arrays[f"{side}_shapes"] = np.c_[sizes, np.full(len(sizes), StoredArray(shard, side).shape[1])]
    for name, array in arrays.items():
        with atomic(shard / f"{name}.npy") as scratch, scratch.open("wb") as file:
            np.save(file, array)

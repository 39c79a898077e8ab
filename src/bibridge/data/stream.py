"""Shuffling a store in memory that does not grow with its rows."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from bibridge.data.batches import Batch
from bibridge.data.shards import map_arrays

_SHARDS_PER_WINDOW = 32


class ShuffledShards:
    """`Pairs` from a store. Each pass deals the shards into windows, and shuffles the rows within each."""

    def __init__(self, rows: dict[Path, range], seed: int, with_features: bool) -> None:
        self._folders = list(rows)
        self._first_rows = np.array([span.start for span in rows.values()])
        self._counts = np.array([len(span) for span in rows.values()], dtype=np.int64)
        self._seed = seed % 2**63
        self._names = ("x0", "x1", "image_of_pair", *(("features", "feature_of_image") * with_features))
        self._deal = lru_cache(maxsize=2)(self._deal_windows)
        self._window = lru_cache(maxsize=2)(self._shuffle_window)
        self._arrays = lru_cache(maxsize=2 * _SHARDS_PER_WINDOW)(self._open)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def take(self, positions: np.ndarray) -> Batch:
        shards, rows = self._locate(positions)
        order = np.argsort(shards, kind="stable")
        pieces = [self._read(shard, rows[shards == shard]) for shard in np.unique(shards).tolist()]
        restore = np.argsort(order)
        columns = {name: np.concatenate([piece[name] for piece in pieces])[restore] for name in pieces[0]}
        return Batch(**{name: torch.from_numpy(column) for name, column in columns.items()})

    def _locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard and the row at each position of the stream."""
        epochs, offsets = np.divmod(positions, len(self))
        shards, rows = np.empty_like(positions), np.empty_like(positions)
        for epoch in np.unique(epochs).tolist():
            _, starts = self._deal(epoch)
            windows = np.searchsorted(starts, offsets, side="right") - 1
            for window in np.unique(windows[epochs == epoch]).tolist():
                here = (epochs == epoch) & (windows == window)
                shards[here], rows[here] = self._window(epoch, window)[:, offsets[here] - starts[window]]
        return shards, rows

    def _deal_windows(self, epoch: int) -> tuple[list[np.ndarray], np.ndarray]:
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._folders))
        windows = np.array_split(order, -(-len(order) // _SHARDS_PER_WINDOW))
        return windows, np.cumsum([0] + [self._counts[window].sum() for window in windows])

    def _shuffle_window(self, epoch: int, window: int) -> np.ndarray:
        """(2, pairs in the window): shards and rows."""
        shards = self._deal(epoch)[0][window]
        rows = [np.arange(self._counts[shard], dtype=np.int32) + self._first_rows[shard] for shard in shards]
        table = np.stack([np.repeat(shards, self._counts[shards]), np.concatenate(rows)], dtype=np.int32)
        return table[:, np.random.default_rng([self._seed, epoch, window + 1]).permutation(table.shape[1])]

    def _open(self, shard: int) -> dict[str, np.ndarray]:
        return {
            name: np.asarray(array) for name, array in map_arrays(self._folders[shard], self._names).items()
        }

    def _read(self, shard: int, rows: np.ndarray) -> dict[str, np.ndarray]:
        arrays = self._arrays(shard)
        images = arrays["image_of_pair"][rows]
        columns = {"x0": arrays["x0"][rows], "x1": arrays["x1"][images]}
        if "features" in arrays:
            stored, feature_rows = arrays["features"], arrays["feature_of_image"][images]
            present = feature_rows >= 0
            features = np.zeros((len(rows), *stored.shape[1:]), stored.dtype)
            features[present] = stored[feature_rows[present]]
            columns |= {"features": features, "has_features": present}
        return columns

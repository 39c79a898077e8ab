"""Endless streams that are shuffled anew for each pass: of rows in memory, and of any number of shards."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch

from bibridge.data.batches import Batch

_SHARDS_PER_WINDOW = 32

RowReader = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From places among a shard's pairs to the columns of a `Batch`."""


class ShuffledRows:
    """`PairStream` from arrays whose rows belong together."""

    def __init__(self, x0: np.ndarray, x1: np.ndarray, seed: int, labels: np.ndarray | None = None) -> None:
        self._columns, self.seed = [x0, x1] if labels is None else [x0, x1, labels], seed % 2**63
        self._order = lru_cache(maxsize=2)(self._shuffle)

    def __len__(self) -> int:
        return len(self._columns[0])

    def take(self, positions: np.ndarray) -> Batch:
        return Batch(*map(torch.from_numpy, self.locate(positions)))

    def locate(self, positions: np.ndarray) -> list[np.ndarray]:
        """What each array holds at these positions of the stream."""
        epochs, rows = np.divmod(positions, len(self))
        for epoch in np.unique(epochs).tolist():
            rows[epochs == epoch] = self._order(epoch)[rows[epochs == epoch]]
        return [column[rows] for column in self._columns]

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(len(self))


class Shard(Protocol):
    """The pairs of one split in one piece of the data."""

    def __len__(self) -> int: ...

    def open(self) -> RowReader: ...


class ShuffledShards:
    """`PairStream` from shards. Each pass deals the shards into windows, and shuffles the rows within each."""

    def __init__(self, shards: Sequence[Shard], seed: int) -> None:
        self.shards = [shard for shard in shards if len(shard)]
        self._counts = np.array([len(shard) for shard in self.shards], dtype=np.int64)
        self.seed = seed % 2**63
        self._deal = lru_cache(maxsize=2)(self._deal_windows)
        # The stream is read in order, so one window is enough. Each open shard holds a few file handles.
        self._window = lru_cache(maxsize=1)(self._shuffle_window)
        self._reader = lru_cache(maxsize=_SHARDS_PER_WINDOW)(lambda shard: self.shards[shard].open())

    def __len__(self) -> int:
        return int(self._counts.sum())

    def take(self, positions: np.ndarray) -> Batch:
        shards, rows = self.locate(positions)
        order = np.argsort(shards, kind="stable")
        pieces = [self._reader(shard)(rows[shards == shard]) for shard in np.unique(shards).tolist()]
        restore = np.argsort(order)
        columns = {name: np.concatenate([piece[name] for piece in pieces])[restore] for name in pieces[0]}
        return Batch(**{name: torch.from_numpy(column) for name, column in columns.items()})

    def locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard, and the place within it, at each position of the stream."""
        epochs, offsets = np.divmod(positions, len(self))
        shards, rows = np.empty_like(positions), np.empty_like(positions)
        for epoch in np.unique(epochs).tolist():
            members, starts = self._deal(epoch)
            windows = np.searchsorted(starts, offsets, side="right") - 1
            for window in np.unique(windows[epochs == epoch]).tolist():
                here = (epochs == epoch) & (windows == window)
                pairs = self._window(epoch, window)[offsets[here] - starts[window]]
                firsts = np.cumsum([0, *self._counts[members[window]]])
                places = np.searchsorted(firsts, pairs, side="right") - 1
                shards[here], rows[here] = members[window][places], pairs - firsts[places]
        return shards, rows

    def _deal_windows(self, epoch: int) -> tuple[list[np.ndarray], np.ndarray]:
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.shards))
        windows = np.array_split(order, -(-len(order) // _SHARDS_PER_WINDOW))
        return windows, np.cumsum([0] + [self._counts[window].sum() for window in windows])

    def _shuffle_window(self, epoch: int, window: int) -> np.ndarray:
        """The window's pairs, numbered shard after shard, in a random order: 4 bytes each."""
        pairs = np.arange(self._counts[self._deal(epoch)[0][window]].sum(), dtype=np.int32)
        np.random.default_rng([self.seed, epoch, window + 1]).shuffle(pairs)
        return pairs

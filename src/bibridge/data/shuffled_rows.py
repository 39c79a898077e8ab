"""A fixed list of pairs in memory, shuffled anew for each pass."""

from functools import lru_cache

import numpy as np
import torch

from bibridge.data.batches import Batch


class ShuffledRows:
    """`PairStream` from two arrays whose rows belong together."""

    def __init__(self, x0: np.ndarray, x1: np.ndarray, seed: int, labels: np.ndarray | None = None) -> None:
        self._columns = [x0, x1] if labels is None else [x0, x1, labels]
        self._seed = seed % 2**63
        self._order = lru_cache(maxsize=2)(self._shuffle)

    def __len__(self) -> int:
        return len(self._columns[0])

    def take(self, positions: np.ndarray) -> Batch:
        passes, rows = np.divmod(positions, len(self))
        for number in np.unique(passes).tolist():
            rows[passes == number] = self._order(number)[rows[passes == number]]
        return Batch(*(torch.from_numpy(column[rows]) for column in self._columns))

    def _shuffle(self, number: int) -> np.ndarray:
        return np.random.default_rng([self._seed, number]).permutation(len(self))

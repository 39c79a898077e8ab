"""Pairs of clone relatives, drawn afresh at every position of an endless stream."""

import numpy as np
import torch
from scipy import sparse

from bibridge.data.batches import Batch

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class ClonePairs:
    """`PairStream`: an early cell, uniformly; one of its clones, if it has several; then a late cell of that clone."""

    def __init__(
        self,
        x0: np.ndarray,
        x1: np.ndarray,
        early_members: sparse.csr_array,
        late_members: sparse.csr_array,
        seed: int,
        contexts: np.ndarray | None,
    ) -> None:
        """The members are (cells, clones), and `contexts` those of the early cells."""
        self._x0, self._x1, self._contexts = x0, x1, contexts
        self._clones_of_early, self._late_of_clone = early_members, late_members.T.tocsr()
        self._keys = np.random.SeedSequence(seed % 2**63).generate_state(3, np.uint64)[:, None]
        self._count = int((early_members @ late_members.sum(0)).sum())

    def __len__(self) -> int:
        """The number of pairs that can be drawn."""
        return self._count

    def take(self, positions: np.ndarray) -> Batch:
        lots = _lots(self._keys, positions)
        early = lots[0] % len(self._x0)
        late = _pick(self._late_of_clone, _pick(self._clones_of_early, early, lots[1]), lots[2])
        contexts = None if self._contexts is None else torch.from_numpy(self._contexts[early])
        return Batch(torch.from_numpy(self._x0[early]), torch.from_numpy(self._x1[late]), contexts)


def _pick(members: sparse.csr_array, rows: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """One of the nonzero columns of each row."""
    starts = members.indptr[rows]
    return members.indices[starts + lots % (members.indptr[rows + 1] - starts)]


def _lots(keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """SplitMix64, which unlike NumPy's generators can be read at many positions in one call."""
    bits = keys + positions.astype(np.uint64) * _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)

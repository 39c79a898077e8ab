"""Endless streams of pairs of cells, each drawn afresh from its position alone."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import sparse

from bibridge.data.batches import Batch, PairStream

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
Labels = Callable[[np.ndarray, np.ndarray], torch.Tensor | None]
"""What the network is told of the pairs of these early and late places."""


class _InMemory:
    reads_ahead = False
    """A batch takes less time to draw than to hand from one thread to another."""


class ClonePairs(_InMemory):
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
        self._keys = _keys(seed, 3)
        self._count = int((early_members @ late_members.sum(0)).sum())

    def __len__(self) -> int:
        """The number of pairs that can be drawn."""
        return self._count

    def take(self, positions: np.ndarray) -> Batch:
        draws = _draws(self._keys, positions)
        early = draws[0] % len(self._x0)
        late = _pick(self._late_of_clone, _pick(self._clones_of_early, early, draws[1]), draws[2])
        contexts = None if self._contexts is None else torch.from_numpy(self._contexts[early])
        return Batch(torch.from_numpy(self._x0[early]), torch.from_numpy(self._x1[late]), contexts)


class ListedPairs(_InMemory):
    """`PairStream`: one of the pairs that a coupling has drawn in advance, uniformly."""

    def __init__(self, x0: np.ndarray, x1: np.ndarray, pairs: np.ndarray, seed: int, labels: Labels) -> None:
        """`pairs` is (2, pairs): places in x0 and in x1."""
        self._x0, self._x1, self._pairs, self._labels, self._keys = x0, x1, pairs, labels, _keys(seed, 1)

    def __len__(self) -> int:
        return self._pairs.shape[1]

    def take(self, positions: np.ndarray) -> Batch:
        early, late = self._pairs[:, _draws(self._keys, positions)[0] % len(self)]
        return Batch(
            torch.from_numpy(self._x0[early]), torch.from_numpy(self._x1[late]), self._labels(early, late)
        )


class MixedPairs(_InMemory):
    """`PairStream`: a pair from one of several streams, by their weights."""

    def __init__(
        self,
        streams: Sequence[PairStream],
        weights: Sequence[float],
        seed: int,
        first_labels: Sequence[int] | None = None,
    ) -> None:
        """`first_labels` are added to the labels of each stream's pairs."""
        self._streams, self._first_labels = streams, first_labels
        self._bounds = np.cumsum(weights)[:-1] / np.sum(weights) * 2.0**63
        # Its draws must be independent of those of its streams, which may be mixtures themselves.
        self._keys = _keys(seed, 5)[3 + (first_labels is None), None]

    def __len__(self) -> int:
        return sum(map(len, self._streams))

    def take(self, positions: np.ndarray) -> Batch:
        chosen = np.searchsorted(self._bounds, _draws(self._keys, positions)[0])
        parts = [self._streams[place].take(positions[chosen == place]) for place in np.unique(chosen)]
        order = torch.from_numpy(np.argsort(np.argsort(chosen, kind="stable")))
        x0, x1 = torch.cat([part.x0 for part in parts]), torch.cat([part.x1 for part in parts])
        contexts = [part.label for part in parts if part.label is not None]
        label = torch.cat(contexts)[order] if contexts else None
        if self._first_labels is not None:
            label = torch.tensor(self._first_labels)[chosen] + (0 if label is None else label)
        return Batch(x0[order], x1[order], label)


def _keys(seed: int, count: int) -> np.ndarray:
    return np.random.SeedSequence(seed % 2**63).generate_state(count, np.uint64)[:, None]


def _pick(members: sparse.csr_array, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One of the nonzero columns of each row."""
    starts = members.indptr[rows]
    return members.indices[starts + draws % (members.indptr[rows + 1] - starts)]


def _draws(keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """SplitMix64, which unlike NumPy's generators can be read at many positions in one call."""
    bits = keys + positions.astype(np.uint64) * _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)

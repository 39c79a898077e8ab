"""Whether barcodes tie early cells to late ones at all, judged against shuffled clones and with no model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

FEWEST_CLONES = 10
SHUFFLES = 499
ADD_NOTHING = "add nothing"
_LEVEL, _MOST_CLONES, _LANDMARKS = 0.01, 1500, 16


@dataclass(frozen=True)
class ClonePairing:
    """The clones that have cells at both times. Each group's part of a clone counts as one."""

    early: sparse.csr_array
    """(clones, early cells) of 0 and 1."""
    late: sparse.csr_array
    groups: np.ndarray

    @classmethod
    def of(cls, clones: tuple[np.ndarray, np.ndarray], groups: tuple[np.ndarray, np.ndarray]) -> Self:
        """Each tuple is (early, late), with a number for every cell, or -1 for none."""
        count = 1 + max(each.max(initial=0) for each in groups)
        keys = [np.where((c >= 0) & (g >= 0), c * count + g, -1) for c, g in zip(clones, groups, strict=True)]
        linking = np.setdiff1d(np.intersect1d(keys[0], keys[1]), -1)
        linking = np.sort(np.random.default_rng(0).permutation(linking)[:_MOST_CLONES])

        def members(own: np.ndarray) -> sparse.csr_array:
            cells = np.flatnonzero(np.isin(own, linking))
            places = (np.searchsorted(linking, own[cells]), cells)
            return sparse.csr_array((np.ones(len(cells)), places), shape=(len(linking), len(own)))

        return cls(members(keys[0]), members(keys[1]), linking % count)

    def __len__(self) -> int:
        return len(self.groups)

    def deviations(self, members: sparse.csr_array, sums: np.ndarray) -> np.ndarray:
        """(clones, columns): how each clone's cells differ from its group's, given the sums of their values.

        Dividing by the root of its size gives a large clone the same spread under chance as a small one.
        """
        sizes, deviations = members.sum(1)[:, None].astype(np.float32), sums.astype(np.float32)
        for group in np.unique(self.groups):
            own = self.groups == group
            deviations[own] -= sizes[own] * (deviations[own].sum(0) / sizes[own].sum())
        return deviations / np.sqrt(sizes)

    def shuffles(self) -> Iterator[np.ndarray]:
        """Orders of the clones that keep each within its group."""
        random, places = np.random.default_rng(0), np.argsort(np.argsort(self.groups, kind="stable"))
        for _ in range(SHUFFLES):
            yield np.lexsort((random.random(len(self)), self.groups))[places]


@dataclass(frozen=True)
class BarcodeVerdict:
    clones: int
    p_value: float

    @classmethod
    def of(cls, pairing: ClonePairing, early: np.ndarray, late: np.ndarray) -> Self | None:
        """From the cells' endpoints, or None with too few clones. The statistic is the squared cross-covariance."""
        if len(pairing) < FEWEST_CLONES:
            return None
        before, after = (
            pairing.deviations(members, _feature_sums(members, cells))
            for members, cells in ((pairing.early, early), (pairing.late, late))
        )
        observed = np.square(before.T @ after).sum()
        as_large = sum(np.square(before.T @ after[order]).sum() >= observed for order in pairing.shuffles())
        return cls(len(pairing), (1 + int(as_large)) / (1 + SHUFFLES))

    @property
    def adds_nothing(self) -> bool:
        return self.p_value > _LEVEL

    def __str__(self) -> str:
        outcome = (
            f"{ADD_NOTHING} that a test can find" if self.adds_nothing else "tie early cells to late ones"
        )
        return f"{outcome} (p = {self.p_value:.3f} against shuffles of {self.clones:,} clones)"


def _feature_sums(members: sparse.csr_array, cells: np.ndarray) -> np.ndarray:
    """Of the coordinates, and of the distances to a few cells, which also show what no straight line does."""
    used = np.unique(members.indices)
    cells = cells[used]
    landmarks = cells[np.random.default_rng(0).permutation(len(cells))[:_LANDMARKS]]
    parts = [part / (np.sqrt(part.var(0).sum()) or 1) for part in (cells, cdist(cells, landmarks))]
    return members[:, used] @ np.hstack(parts)

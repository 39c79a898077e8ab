"""The encoded cells of one time."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bibridge.modalities.cell.codec import CellCodec
from bibridge.tasks.cells.pairing.clones import first_clones


@dataclass(frozen=True)
class Cells:
    """Every array has one entry a cell."""

    codec: CellCodec
    rows: np.ndarray
    """In obs, ascending."""
    endpoints: np.ndarray
    members: sparse.csr_array
    """(cells, clones) of 0 and 1, for the clones that link times. A cell may be in none."""
    splits: np.ndarray
    labels: np.ndarray
    """Places in `label_names`, or -1 for none."""
    label_names: list[str]
    """The codec's, followed by any that only held-out cells have."""
    contexts: np.ndarray | None
    """Places in the codec's `context_names`, or -1 for another. Treated cells have their conditions here."""
    groups: np.ndarray
    """Only cells of one group are paired. All are 0 without `within`, and -1 marks a cell of no group."""
    growth: np.ndarray | None
    """The expected number of descendants in a unit of time, up to a factor."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Cells":
        """The cells that a mask marks, or that ascending places name."""
        places = np.arange(len(self))[chosen]
        arrays = {name: value for name, value in vars(self).items() if hasattr(value, "ndim")}
        return replace(self, **{name: array[places] for name, array in arrays.items()})

    @property
    def clones(self) -> np.ndarray:
        """Places in `CellData.clone_names`, or -1. For a cell in several clones, the first."""
        return first_clones(self.members)

    def blocks(self) -> dict[tuple[int, int], np.ndarray]:
        """The places of the cells of each context and group, for those that have both."""
        assert self.contexts is not None
        known = np.flatnonzero((self.contexts >= 0) & (self.groups >= 0))
        keys, of_cell = np.unique(np.c_[self.contexts, self.groups][known], axis=0, return_inverse=True)
        members = np.split(
            known[np.argsort(of_cell.ravel(), kind="stable")], np.bincount(of_cell.ravel()).cumsum()
        )
        return {(context, group): own for (context, group), own in zip(keys.tolist(), members, strict=False)}


def linked_by_clone(early: Cells, late: Cells, by_group: bool = False) -> tuple[Cells, Cells]:
    """The cells of the clones that both have, as members of only those.

    `by_group` makes a clone of each group's part of a clone, and so renumbers them.
    """
    members = [early.members, late.members]
    if by_group:
        groups = 1 + max(early.groups.max(initial=0), late.groups.max(initial=0))
        members = [_divided(cells, groups) for cells in (early, late)]
    shared = (members[0].sum(0) > 0) & (members[1].sum(0) > 0)

    def linked(cells: Cells, own: sparse.csr_array) -> Cells:
        own = own.copy()
        own.data *= shared[own.indices]
        own.eliminate_zeros()
        return replace(cells, members=own)[np.diff(own.indptr) > 0]

    return linked(early, members[0]), linked(late, members[1])


def _divided(cells: Cells, groups: int) -> sparse.csr_array:
    rows, clones = cells.members.nonzero()
    rows, clones = rows[cells.groups[rows] >= 0], clones[cells.groups[rows] >= 0]
    places = (rows, clones * groups + cells.groups[rows])
    shape = (len(cells), cells.members.shape[1] * groups)
    return sparse.csr_array((np.ones(len(rows), np.int32), places), shape=shape)

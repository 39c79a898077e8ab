"""Reading from logged expression itself how it was made: the base of its logarithm, and each cell's total."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

_BASES = (1.0, math.log(2), math.log(10))
_FEWEST_CELLS, _CELLS_PER_TOTAL, _FEWEST_RATIOS = 5, 25, 20


class Logs(NamedTuple):
    base: float | None
    """The natural logarithm of the base, or None where the values do not show one."""
    is_normalised: bool
    """Whether the cells share one total, or one for each of a few samples."""

    @classmethod
    def of(cls, cells: sparse.csr_array) -> Self:
        """In the right base the cells add up alike, or each one's values are multiples of its smallest."""
        for base in _BASES if cells.nnz and cells.data.min() >= 0 else ():
            amounts = unlogged(cells, base)
            totals = amounts.sum(1)
            distinct = len(np.unique(np.log(totals[totals > 0]).round(3)))
            are_alike = len(totals) >= _FEWEST_CELLS and distinct <= max(2, len(totals) // _CELLS_PER_TOTAL)
            # The raw counts of a small panel also have few totals.
            if are_alike and (
                distinct <= 2 or not np.allclose(amounts.data, amounts.data.round(), rtol=1e-5)
            ):
                return cls(base, True)
            if are_multiples(amounts):
                return cls(base, False)
        return cls(None, False)


def unlogged(logs: sparse.csr_array, base: float | None) -> sparse.csr_array:
    return (logs * (base or 1.0)).minimum(50).expm1().maximum(0)


def smallest_values(amounts: sparse.csr_array) -> np.ndarray:
    """(cells,): the least above zero, or 0 for an empty cell."""
    smallest, filled = np.zeros(amounts.shape[0]), np.diff(amounts.indptr) > 0
    smallest[filled] = np.minimum.reduceat(amounts.data, amounts.indptr[:-1][filled])
    return smallest


def are_multiples(amounts: sparse.csr_array) -> bool:
    """Whether these are counts, each cell's times a factor of its own."""
    ratios = amounts.data / smallest_values(amounts).repeat(np.diff(amounts.indptr))
    ratios = ratios[(ratios > 1.05) & (ratios < 10)]
    return len(ratios) >= _FEWEST_RATIOS and bool((np.abs(ratios - ratios.round()) < 0.03).mean() > 0.8)

"""Counts, brought to one order of genes and one total."""

from typing import Any

import numpy as np
from scipy import sparse

from bibridge.modalities.cell.expression import (
    Expression,
)
from bibridge.runtime.errors import BibridgeError

CELL_TOTAL = 1e4


def are_near(totals: np.ndarray, total: float, factor: float) -> bool:
    return bool(((total / factor <= totals) & (totals <= total * factor)).all())


def gathering(present: list[str], wanted: list[str]) -> sparse.csr_array:
    """Multiplying by this picks the wanted genes. Repeats of a name add up, so their order is immaterial."""
    places = {gene: place for place, gene in enumerate(wanted)}
    pairs = np.array([(n, places[gene]) for n, gene in enumerate(present) if gene in places], np.int32)
    return sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(present), len(wanted)))


def inverse(totals: Any) -> np.ndarray:
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)


def log_normalised(
    counts: sparse.csr_array, cell_total: float | None, totals: np.ndarray, expression: Expression
) -> sparse.csr_array:
    if (counts.data < 0).any():
        raise BibridgeError(
            f"The cells' {expression.name} has negative values, so it does not hold counts. "
            "Use --set cells.expression=logged, or name the counts with --set cells.layer=NAME "
            "(for fates and translate: --expression and --layer)."
        )
    factors = np.full(len(totals), CELL_TOTAL) if cell_total is None else cell_total * inverse(totals)
    return (sparse.diags_array(factors) @ counts).log1p()

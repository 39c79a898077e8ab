"""Summaries of fate probabilities: by the cells' present state, and by gene."""

from typing import Any

import numpy as np
from scipy import sparse

from bibridge.modalities.cell.expression import Expression, Scale
from bibridge.modalities.cell.obs import read_categories
from bibridge.runtime.errors import import_extra

_CELL_TOTAL = 1e4


def state_table(adata: Any, rows: np.ndarray, probabilities: Any, state_key: str | None) -> Any:
    """The mean of the DataFrame `probabilities` over the cells of each state."""
    states = np.full(len(rows), "all cells", dtype=object)
    if state_key is not None:
        ids, names = read_categories(adata, state_key, "--state-key").of(rows)
        states = np.array([*names, "no label"], dtype=object)[ids]
    return probabilities.iloc[rows].groupby(states).mean()


def gene_correlations(
    expression: Expression, rows: np.ndarray, probabilities: Any, scale: Scale | None
) -> Any:
    """(genes, fates): Pearson's r of log-normalised expression and each probability, NaN for a constant gene."""
    scale = scale or expression.detect_scale(rows)
    fates = probabilities.to_numpy()[rows]
    fates = fates - fates.mean(0)
    sums, squares = np.zeros((2, len(expression.genes)))
    products, done = np.zeros((len(sums), fates.shape[1])), 0
    for block in expression.blocks(rows):
        if scale == "counts":
            totals = block.sum(1)
            block = (sparse.diags_array(_CELL_TOTAL / np.where(totals > 0, totals, 1)) @ block).log1p()
        block = block.astype(np.float64)
        sums, squares = sums + block.sum(0), squares + block.power(2).sum(0)
        products += block.T @ fates[done : done + block.shape[0]]
        done += block.shape[0]
    scatter = squares - sums**2 / len(rows)
    spreads = np.sqrt(np.outer(np.where(scatter > 1e-10 * squares, scatter, 0), np.square(fates).sum(0)))
    correlations = np.divide(products, spreads, out=np.full_like(products, np.nan), where=spreads > 0)
    return import_extra("pandas", "cells").DataFrame(correlations, expression.genes, probabilities.columns)


def top_genes(correlations: Any, count: int) -> dict[str, list[str]]:
    return {fate: list(column[column > 0].nlargest(count).index) for fate, column in correlations.items()}

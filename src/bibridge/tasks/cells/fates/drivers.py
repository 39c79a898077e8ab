"""The genes of early cells that go with each fate, with a false discovery rate against a null."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse, stats

from bibridge.modalities.cell.expression import Expression, Scale
from bibridge.tasks.cells.pairing.barcode_test import SHUFFLES, ClonePairing

FDR = 0.05
_CELL_TOTAL = 1e4
_FEWEST_GENES_FOR_A_BULK, _FEWEST_CLONES_OF_A_FATE = 50, 5


def gene_correlations(
    expression: Expression, scale: Scale, rows: np.ndarray, fates: np.ndarray
) -> np.ndarray:
    """(genes, fates): Pearson's r of log-normalised expression and each probability, NaN for a constant gene."""
    fates = fates - fates.mean(0)
    sums, squares = np.zeros((2, len(expression.genes)))
    products = np.zeros((len(sums), fates.shape[1]))
    for some, block in _logged_blocks(expression, scale, rows):
        sums, squares = sums + block.sum(0), squares + block.power(2).sum(0)
        products += block.T @ fates[some]
    scatter = squares - sums**2 / len(rows)
    spreads = np.sqrt(np.outer(np.where(scatter > 1e-10 * squares, scatter, 0), np.square(fates).sum(0)))
    return np.divide(products, spreads, out=np.full_like(products, np.nan), where=spreads > 0)


def fdr_by_clones(
    expression: Expression, scale: Scale, rows: np.ndarray, pairing: ClonePairing, types: np.ndarray
) -> np.ndarray:
    """(genes, fates): is a gene higher in the clones that were seen to take a fate, than with shuffled clones?

    `rows` are the pairing's early cells, and `types` (late cells, fates) what its late cells are. No prediction
    enters, since a predicted fate is a function of the genes and goes with some of them whatever the barcodes.
    """
    used = np.unique(pairing.early.indices)
    members, sums = (
        pairing.early[:, used].tocsc(),
        np.zeros((len(pairing), len(expression.genes)), np.float32),
    )
    for some, block in _logged_blocks(expression, scale, rows[used]):
        sums += (members[:, some] @ block).astype(np.float32).toarray()
    genes, outcomes = (
        pairing.deviations(pairing.early, sums),
        pairing.deviations(pairing.late, pairing.late @ types),
    )
    spreads = genes.std(0)
    varying = np.flatnonzero(spreads > 1e-5)
    p_values = np.full((len(spreads), types.shape[1]), np.nan)
    if not len(varying):
        return p_values
    # As in SAM (Tusher et al. 2001), a gene that is seen in a few cells cannot score high by luck alone.
    genes = genes[:, varying] / (spreads[varying] + np.median(spreads[varying]))
    orders = np.array([*pairing.shuffles()])
    # Whatever is peculiar to a few clones would pass for a driver of a fate that only they took.
    common = ((pairing.late @ types) >= 0.5).sum(0) >= _FEWEST_CLONES_OF_A_FATE
    for fate in np.flatnonzero(common & (outcomes.std(0) > 1e-5)):
        # All genes share their null scores, which resolves far smaller p-values than the shuffles alone would.
        observed, null = outcomes[:, fate] @ genes, np.sort(outcomes[orders, fate] @ genes, axis=None)
        as_large = len(null) - np.searchsorted(null, observed - 1e-5 * np.abs(observed))
        p_values[varying, fate] = (1 + as_large) / (1 + SHUFFLES * len(varying))
    return _false_discovery_rates(p_values)


def fdr_by_cells(correlations: np.ndarray, cells: int) -> np.ndarray:
    """(genes, fates): is a gene's correlation with a predicted fate beyond what chance and prediction give?

    Shuffled cells would give Fisher's z a spread of 1. But every gene took part in the prediction, so the null
    is widened to the spread of the bulk of the genes, where that is larger (Efron 2004).
    """
    scores = np.arctanh(correlations.clip(-0.999999, 0.999999)) * max(cells - 3, 0) ** 0.5
    for column in scores.T:
        if len(known := column[~np.isnan(column)]) >= _FEWEST_GENES_FOR_A_BULK:
            column -= max(np.median(known), 0)
            column /= max(stats.median_abs_deviation(known, scale="normal"), 1)
    return _false_discovery_rates(stats.norm.sf(scores))


def weighted_means(
    expression: Expression, scale: Scale, rows: np.ndarray, weights: np.ndarray, genes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(genes, fates) means of log-normalised expression under `weights` (rows, fates), and their standard errors."""
    values = np.vstack([block[:, genes].toarray() for _, block in _logged_blocks(expression, scale, rows)])
    weights = weights / weights.sum(0).clip(min=1e-12)
    means, squares = values.T @ weights, np.square(weights)
    variances = np.square(values).T @ squares - 2 * means * (values.T @ squares) + means**2 * squares.sum(0)
    # With few cells that count, the deviations from their own mean are too small by this factor.
    return means, np.sqrt(variances.clip(min=0) / (1 - squares.sum(0)).clip(min=1e-9))


def top_genes(correlations: Any, rates: Any, count: int) -> dict[str, list[str]]:
    """From DataFrames of genes by fates."""
    passing = correlations.where((rates.to_numpy() <= FDR) & (correlations.to_numpy() > 0))
    return {fate: list(column.dropna().nlargest(count).index) for fate, column in passing.items()}


def _false_discovery_rates(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's, over all fates at once, so that more fates bring no more false genes."""
    rates, tested = p_values.copy(), ~np.isnan(p_values)
    if tested.any():
        rates[tested] = stats.false_discovery_control(p_values[tested])
    return rates


def _logged_blocks(
    expression: Expression, scale: Scale, rows: np.ndarray
) -> Iterator[tuple[slice, sparse.csr_array]]:
    done = 0
    for block in expression.blocks(rows):
        if scale == "counts":
            totals = block.sum(1)
            block = (sparse.diags_array(_CELL_TOTAL / np.where(totals > 0, totals, 1)) @ block).log1p()
        yield slice(done, done := done + block.shape[0]), block

"""The values that describe cells: their expression, or an embedding of the user's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from bibridge.data.anndata_files import has_expression
from bibridge.data.matrices import dense, first_not_finite, row_blocks
from bibridge.modalities.table.frames import is_frame
from bibridge.modalities.table.numeric_table import NumericTable, not_a_number, row_place, unknown_key
from bibridge.modalities.table.sheet import as_texts
from bibridge.runtime.errors import BibridgeError, some_of

Scale = Literal["counts", "logged"]
LARGEST_LOG = 25.0
"""Even log2 of counts per million stays below 20."""
_CELLS_TO_JUDGE_BY = 500


@dataclass(frozen=True)
class Expression:
    """A cells x genes matrix that is left where it is, and read in blocks."""

    name: str
    matrix: Any
    genes: list[str]
    cells: Any

    @classmethod
    def of(cls, adata: Any, layer: str | None) -> Self:
        layers = layers_of(adata)
        if layer is None and "X" not in layers:
            cures = [f"--rep with one of {some_of(adata.obsm, 20)}"] * bool(len(adata.obsm))
            cures += [f"--set cells.layer= with one of {some_of(layers, 20)}"] * bool(layers)
            raise BibridgeError(f"The cells have no expression in X. Give {' or '.join(cures) or 'it'}.")
        if layer is not None and layer not in layers:
            raise unknown_key("The cells have no layer", layer, layers, "cells.layer")
        if layer is not None and layer in adata.layers:
            return cls(f"layers[{layer!r}]", adata.layers[layer], as_texts(adata.var_names), adata.obs_names)
        holder = adata.raw if layer == "raw" else adata
        return cls("raw.X" if layer == "raw" else "X", holder.X, as_texts(holder.var_names), adata.obs_names)

    def blocks(self, rows: np.ndarray) -> Iterator[sparse.csr_array]:
        """Copies of the ascending `rows`, some at a time."""
        for numbers, block in row_blocks(self.matrix, rows):
            if found := first_not_finite(block):
                row, gene, value = found
                place = row_place(int(numbers[row]), self.cells)
                raise not_a_number(f"The cells' {self.name}", place, f"gene {self.genes[gene]!r}", value)
            yield block

    def detect_scale(self, rows: np.ndarray) -> Scale:
        """Counts, raw or normalised, are whole, or large, or add up to the same total in every cell."""
        sample = sparse.vstack(list(self.blocks(rows[:: -(-len(rows) // _CELLS_TO_JUDGE_BY)])), format="csr")
        values, totals = sample.data, sample.sum(1)
        if (values < 0).any():
            return "logged"
        if (values == values.round()).all() or values.max() > LARGEST_LOG:
            return "counts"
        totals = totals[totals > 0]
        return "counts" if len(totals) > 2 and np.ptp(totals) < 1e-4 * totals.mean() else "logged"


def layers_of(adata: Any) -> list[str]:
    return (
        ["X"] * has_expression(adata)
        + [key for key in adata.layers if key]
        + ["raw"] * (adata.raw is not None)
    )


def read_embedding(adata: Any, key: str, rows: np.ndarray) -> NumericTable:
    """Some rows of an obsm entry. The others may hold anything."""
    if key not in adata.obsm:
        raise unknown_key("The cells have no obsm entry", key, adata.obsm, "--rep")
    name, stored = f"The cells' obsm[{key!r}]", adata.obsm[key]
    columns = as_texts(stored.columns) if is_frame(stored) else None
    if sparse.issparse(stored):
        stored = sparse.csr_array(stored)
    try:
        values = np.asarray(stored.iloc[rows] if is_frame(stored) else dense(stored[rows]), np.float64)
    except (TypeError, ValueError) as error:
        raise BibridgeError(f"{name} holds more than numbers. Give --rep an embedding.") from error
    values = values.reshape(len(rows), int(np.prod(values.shape[1:])))
    if found := first_not_finite(values):
        row, column, value = found
        raise not_a_number(name, row_place(int(rows[row]), adata.obs_names), f"column {column + 1}", value)
    return NumericTable(name, values, columns)

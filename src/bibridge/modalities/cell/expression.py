"""The values that describe cells: their expression, or an embedding of the user's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from bibridge.data.anndata_files import has_expression
from bibridge.data.matrices import column_moments, dense, first_not_finite, row_blocks
from bibridge.modalities.table.frames import is_frame
from bibridge.modalities.table.ids import as_texts
from bibridge.modalities.table.numeric_table import NumericTable, not_a_number, row_place, unknown_key
from bibridge.runtime.errors import BibridgeError, some_of

Scale = Literal["counts", "logged"]
LARGEST_LOG = 25.0
"""Even log2 of counts per million stays below 20."""
_CELLS_TO_JUDGE_BY = 500
_CENTRED = 0.25
"""Of `negative_share`, which is 1 for z-scores and 0 for logs."""
_GENE_TYPES = ("gene expression", "gex", "rna")
_TAG = re.compile(
    r"total-?seq|^(adt|hto)[_.-]|[_.-](adt|hto)$|^hashtag|\|pabo$|^chr\w+[:-]\d+-\d+$", re.IGNORECASE
)
_USUAL_LAYERS = ("raw", "counts", "count", "rawcounts", "umi", "data", "logcounts", "lognorm", "log1p")


@dataclass(frozen=True)
class Expression:
    """A cells x genes matrix that is left where it is, and read in blocks."""

    name: str
    matrix: Any
    var: Any
    cells: Any
    is_gene: np.ndarray
    """For each column of the matrix. The others are never read."""

    @classmethod
    def of(cls, adata: Any, layer: str | None, genes_only: bool = False) -> Self:
        layers = layers_of(adata)
        if layer is None and "X" not in layers:
            cures = [f"--rep with one of {some_of(adata.obsm, 20)}"] * bool(len(adata.obsm))
            cures += [f"--set cells.layer= with one of {some_of(layers, 20)}"] * bool(layers)
            raise BibridgeError(f"The cells have no expression in X. Give {' or '.join(cures) or 'it'}.")
        if layer is not None and layer not in layers:
            raise unknown_key("The cells have no layer", layer, layers, "cells.layer")
        if layer is not None and layer in adata.layers:
            name, matrix, var = f"layers[{layer!r}]", adata.layers[layer], adata.var
        elif layer == "raw":
            name, matrix, var = "raw.X", adata.raw.X, adata.raw.var
        else:
            name, matrix, var = "X", adata.X, adata.var
        is_gene = gene_columns(var) if genes_only else np.ones(len(var), bool)
        return cls(name, matrix, var, adata.obs_names, is_gene)

    @cached_property
    def genes(self) -> list[str]:
        return as_texts(self.var.index[self.is_gene])

    def blocks(self, rows: np.ndarray) -> Iterator[sparse.csr_array]:
        """Copies of the ascending `rows`, some at a time."""
        for numbers, block in row_blocks(self.matrix, rows):
            block = block if self.is_gene.all() else block[:, np.flatnonzero(self.is_gene)]
            if found := first_not_finite(block):
                row, gene, value = found
                place = row_place(int(numbers[row]), self.cells)
                raise not_a_number(f"The cells' {self.name}", place, f"gene {self.genes[gene]!r}", value)
            yield block

    def has_negatives(self) -> bool:
        return bool((self.overview.data < 0).any())

    def negative_share(self) -> float:
        """The sum of the negative values over that of the positive ones."""
        values = self.overview.data
        return float(-values.clip(max=0).sum() / (values.clip(min=0).sum() or 1e-9))

    def sample(self, rows: np.ndarray) -> sparse.csr_array:
        """Enough of the ascending `rows` to judge them by."""
        return sparse.vstack(list(self.blocks(_spread_out(rows))), format="csr")

    def is_scaled(self) -> bool:
        """Whether each gene was centred, or divided by its spread. Batch correction leaves far fewer negatives."""
        sample = self.overview
        if self.negative_share() > _CENTRED:
            return True
        # scanpy notes the spreads that it divided by. They stay there if the user puts the old values back.
        if "std" not in self.var or self.var["std"].dtype.kind != "f" or (sample.data % 1 == 0).all():
            return False
        now, before = np.sqrt(column_moments(sample)[1]), self.var["std"].to_numpy(float)[self.is_gene]
        return bool(np.abs(now - 1).sum() < np.abs(now - before).sum() / 2)

    @cached_property
    def overview(self) -> sparse.csr_array:
        """Cells of all times, since genes are scaled over the whole file. Those that go unused may hold NaN."""
        blocks = [block for _, block in row_blocks(self.matrix, _spread_out(np.arange(len(self.cells))))]
        sample = sparse.vstack(blocks or [sparse.csr_array((1, len(self.var)))], format="csr")
        sample.data[~np.isfinite(sample.data)] = 0
        return sample[:, np.flatnonzero(self.is_gene)]

    def detect_scale(self, rows: np.ndarray) -> Scale:
        """Counts, raw or normalised, are whole, or large, or add up to the same total in every cell."""
        sample = self.sample(rows)
        values, totals = sample.data, sample.sum(1)
        if (values < 0).any():
            return "logged"
        if (values == values.round()).all() or values.max() > LARGEST_LOG:
            return "counts"
        totals = totals[totals > 0]
        return "counts" if len(totals) > 2 and np.ptp(totals) < 1e-4 * totals.mean() else "logged"


def _spread_out(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, -(-len(rows) // _CELLS_TO_JUDGE_BY))]


def gene_columns(var: Any) -> np.ndarray:
    """Cell Ranger puts antibodies, guides and peaks beside the genes. Without any genes, all columns count."""
    is_gene = np.array([not _TAG.search(name) for name in as_texts(var.index)], bool)
    for key in ("feature_types", "feature_type", "modality"):
        if key in var and (typed := var[key].astype(str).str.casefold().isin(_GENE_TYPES)).any():
            return typed.to_numpy(bool) | (var[key].isna().to_numpy() & is_gene)
    return is_gene if is_gene.any() else ~is_gene


def stand_in_for_x(adata: Any) -> str | None:
    """A layer of counts or logs, if X is scaled or empty. `.raw` comes first, as it tends to have all genes."""
    if has_expression(adata) and not Expression.of(adata, None, genes_only=True).is_scaled():
        return None
    plain = {layer: re.sub(r"[\W_]", "", layer).casefold() for layer in layers_of(adata)}
    # RNA velocity's layers each hold only a part of the expression.
    others = [
        layer for layer, name in plain.items() if re.search("count|norm|log", name) and "spliced" not in name
    ]
    usual = [layer for wanted in _USUAL_LAYERS for layer, name in plain.items() if name == wanted]
    for layer in dict.fromkeys([*usual, *others]):
        expression = Expression.of(adata, layer, genes_only=True)
        if not (expression.has_negatives() or expression.is_scaled()):
            return layer
    return None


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

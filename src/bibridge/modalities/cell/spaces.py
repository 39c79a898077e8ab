"""The spaces that cells are encoded in: principal axes of variable genes, or the user's own embedding."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from bibridge.data.matrices import column_moments
from bibridge.data.projection import Projection
from bibridge.modalities.cell.expression import (
    Expression,
    Scale,
    gene_columns,
    layers_of,
    read_embedding,
    stand_in_for_x,
)
from bibridge.modalities.cell.settings import CellSettings
from bibridge.model.codec import CodecState
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, import_extra, some_of, warn

_CELL_TOTAL = 1e4
_MOST_MISSING = 0.25
_WITHIN_REACH, _MARGIN = 0.99, 1.1


@dataclass(frozen=True)
class EmbeddingSpace:
    rep: str
    projection: Projection
    names: list[str] | None

    @classmethod
    def fit(cls, adata: Any, rows: np.ndarray, rep: str, settings: CellSettings) -> Self:
        table = read_embedding(adata, rep, rows)
        projection = Projection.standardising(table.values, each_column=settings.protocol == "paper")
        if not projection.spread.any():
            raise BibridgeError(f"obsm[{rep!r}] is the same for all training cells. Choose another --rep.")
        return cls(rep, projection, table.columns)

    @property
    def columns(self) -> list[str]:
        return self.names or [f"{self.rep}_{n}" for n in range(self.projection.width)]

    def encode(self, adata: Any, rows: np.ndarray) -> np.ndarray:
        if self.rep not in adata.obsm:
            raise BibridgeError(
                f"The model was trained on obsm[{self.rep!r}], which these cells lack (they have: "
                f"{some_of(adata.obsm, 30) or 'none'}). Place them in that same embedding first."
            )
        table = read_embedding(adata, self.rep, rows)
        if not (self.names and table.columns) and table.values.shape[1] != self.projection.width:
            raise BibridgeError(
                f"obsm[{self.rep!r}] has {table.values.shape[1]} columns, but the model was trained on "
                f"{self.projection.width}. Place the cells in the same embedding as the training cells."
            )
        return self.projection.encode(table.matching(self.names, self.projection.width).values)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.projection.decode(codes)

    def state(self) -> CodecState:
        return CodecState({"rep": self.rep, "names": self.names}, self.projection.tensors())

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        return cls(projection=Projection.from_tensors(state.tensors), **state.config)


@dataclass(frozen=True)
class GeneSpace:
    genes: list[str]
    """All that the training data had. A cell's total is taken over these, whatever else a new file has."""
    shares: np.ndarray
    """Each gene's average share of a cell's total, to make up for missing ones."""
    variable: np.ndarray
    """Places in `genes`."""
    projection: Projection
    layer: str | None
    cell_total: float | None
    """What counts are normalised to. The paper multiplies them by 10,000 instead."""
    detected: Scale
    scale: Scale
    """What the training data was taken for. It differs from `detected` where the user said so."""
    non_negative: bool
    genes_only: bool = False
    """Whether antibodies and other features are left out."""
    scaled: bool = False
    """Whether each gene of the training data had been z-scored."""
    reach: float | None = None
    """The distance from the mean that nearly all training cells stay within, over all variable genes."""

    @classmethod
    def fit(cls, adata: Any, rows: np.ndarray, settings: CellSettings) -> Self:
        expression, paper = _training_expression(adata, settings), settings.protocol == "paper"
        detected = expression.detect_scale(rows)
        scale = detected if settings.expression == "auto" else settings.expression
        _say_scale(expression, scale, "--set cells.expression=" if settings.expression == "auto" else None)
        genes = list(dict.fromkeys(expression.genes))
        if len(genes) < len(expression.genes):
            say(f"Added up the genes that share a name ({len(expression.genes) - len(genes):,} repeats).")
        gather = _gathering(expression.genes, genes)
        blocks, totals, shares = [], [], np.zeros(len(genes))
        for block in expression.blocks(rows):
            block = block @ gather
            amounts = block if scale == "counts" else block.minimum(50).expm1().maximum(0)
            totals.append(amounts.sum(1))
            shares += _inverse(totals[-1]) @ amounts
            if scale == "counts":
                block = _log_normalised(block, None if paper else _CELL_TOTAL, totals[-1], expression)
            blocks.append(block)
        # Counts that come later must be put on the scale that the user logged these at.
        cell_total = float(np.median(np.concatenate(totals))) if scale == "logged" else _CELL_TOTAL
        variable = _most_variable(blocks, settings.genes)
        values = sparse.vstack([block[:, variable] for block in blocks], format="csr")
        del blocks
        projection = (_paper_projection if paper else _centred_projection)(values, settings.components)
        reach = float(np.quantile(projection.squared_lengths(values), _WITHIN_REACH)) ** 0.5 * _MARGIN
        return cls(
            genes,
            shares,
            variable,
            projection,
            settings.layer,
            None if paper else cell_total,
            detected,
            scale,
            bool(values.min() >= 0),
            settings.tidy,
            expression.is_scaled(),
            reach if settings.tidy and projection.scale is not None else None,
        )

    @property
    def columns(self) -> list[str]:
        return [self.genes[place] for place in self.variable]

    def encode(self, adata: Any, rows: np.ndarray, scale: Scale | None, layer: str | None) -> np.ndarray:
        return np.concatenate(
            [self.projection.encode(*block) for block in self._logs(adata, rows, scale, layer)]
        )

    def left_out(self, adata: Any, rows: np.ndarray, scale: Scale | None, layer: str | None) -> np.ndarray:
        """(rows,): the length of the part of each cell that its code does not hold, in the units of `reach`."""
        projection = self.projection
        squares = [
            projection.squared_lengths(*block)
            - np.square(projection.encode(*block) * projection.scale).sum(1)
            for block in self._logs(adata, rows, scale, layer)
        ]
        return np.sqrt(np.concatenate(squares).clip(min=0))

    def _logs(
        self, adata: Any, rows: np.ndarray, scale: Scale | None, layer: str | None
    ) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
        """Some cells' variable genes at a time, and which of those genes the file lacks."""
        expression = self.expression_of(adata, layer)
        present = set(expression.genes)
        absent = np.array([gene not in present for gene in self.columns])
        self._report_missing(absent, expression)
        scale = scale or self.judge_scale(expression, rows)
        gather = _gathering(expression.genes, self.columns)
        known = _gathering(expression.genes, self.genes).sum(1)
        covered = self.shares[[gene in present for gene in self.genes]].sum() * _inverse(self.shares.sum())
        for block in expression.blocks(rows):
            values = block @ gather
            if scale == "counts":
                values = _log_normalised(values, self.cell_total, block @ known / (covered or 1), expression)
            yield values, absent

    def judge_scale(self, expression: Expression, rows: np.ndarray) -> Scale:
        """Whether new cells hold counts or logs. Says which."""
        self._require_same_scaling(expression)
        detected = expression.detect_scale(rows)
        # What misled the detection in training will mislead it again.
        scale = self.scale if detected == self.detected else detected
        cure = "fates and translate take --expression " if scale == detected else None
        _say_scale(expression, scale, cure)
        return scale

    def expression_of(self, adata: Any, layer: str | None = None) -> Expression:
        layers = layers_of(adata)
        if not layers:
            raise BibridgeError(
                "The model was trained on genes, and these cells have no expression. Add it as X."
            )
        if layer is None and self.layer not in (None, *layers) and "X" in layers:
            warn(f"These cells have no layer {self.layer!r}, which the model was trained on. Using X.")
            layer = "X"
        layer = layer or self.layer
        if layer is None and self.non_negative and not self.scaled:
            layer = stand_in_for_x(adata)
        return Expression.of(adata, layer, self.genes_only)

    def _require_same_scaling(self, expression: Expression) -> None:
        """Z-scores depend on the other cells of their file, so neither form can be made from the other."""
        scaled, negative = expression.is_scaled(), expression.has_negatives()
        cure = "with --layer, or add --expression logged to use these values all the same."
        if scaled and self.non_negative and not self.scaled:
            raise BibridgeError(
                f"The cells' {expression.name} is scaled (z-scored), and the model was trained on counts or logs. "
                f"Name the counts or logs {cure}"
            )
        if self.scaled and not scaled and not negative:
            raise BibridgeError(
                f"The model was trained on scaled (z-scored) genes, and the cells' {expression.name} is not "
                f"scaled. Train again on counts or logs. Or name values that were scaled with the training cells {cure}"
            )
        if negative == self.non_negative:
            warn(
                f"The cells' {expression.name} has {'' if negative else 'no '}negative values, unlike the training "
                "data. If only one of the two was scaled or batch-corrected, the results are wrong."
            )

    def _report_missing(self, absent: np.ndarray, expression: Expression) -> None:
        missing = [gene for gene, gone in zip(self.columns, absent, strict=True) if gone]
        counted = (
            f"These cells lack {len(missing):,} of the model's {len(absent):,} genes ({some_of(missing)})"
        )
        if absent.mean() > _MOST_MISSING:
            raise BibridgeError(
                f"{counted}, and at most {_MOST_MISSING:.0%} may be missing. Their var_names start "
                f"{', '.join(expression.genes[:3])}. Use the same kind of names, and do not filter the genes."
            )
        if missing:
            warn(f"{counted}. Each counts as its average in training.")

    def decode(self, codes: np.ndarray) -> np.ndarray:
        values = self.projection.decode(codes)
        if self.scale == "counts" and self.cell_total:  # No gene has more than the whole cell.
            np.minimum(values, np.log1p(self.cell_total), out=values)
        return np.maximum(values, 0, out=values) if self.non_negative else values

    def state(self) -> CodecState:
        config = {
            key: getattr(self, key) for key in ("layer", "cell_total", "detected", "scale", "non_negative")
        }
        # Left out where they are unset, so that the first release's spaces keep their fingerprints.
        config |= {key: value for key in ("genes_only", "scaled", "reach") if (value := getattr(self, key))}
        tensors = {"shares": torch.tensor(self.shares), "variable": torch.tensor(self.variable)}
        return CodecState(config, tensors | self.projection.tensors(), {"genes.json": json.dumps(self.genes)})

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        genes, tensors = json.loads(state.documents["genes.json"]), state.tensors
        shares, variable = tensors["shares"].numpy(), tensors["variable"].numpy()
        return cls(genes, shares, variable, Projection.from_tensors(tensors), **state.config)


def _training_expression(adata: Any, settings: CellSettings) -> Expression:
    stand_in = stand_in_for_x(adata) if settings.tidy and settings.layer is None else None
    expression = Expression.of(adata, settings.layer or stand_in, settings.tidy)
    if stand_in and "X" in layers_of(adata):
        say(f"X is scaled (z-scored), so {expression.name} is read instead. To read X, --set cells.layer=X")
    elif expression.is_scaled():
        warn(
            f"The cells' {expression.name} is scaled (z-scored), so the model will serve only cells that were "
            "scaled together with these. Prefer counts or logs, in X, in .raw or in --set cells.layer=NAME"
        )
    if len(others := expression.var.index[~gene_columns(expression.var)]):
        named = f"{len(others):,} antibody or other features that are not genes ({some_of(others)})"
        if settings.tidy:
            say(f"Left out {named}. To keep them, --set cells.tidy=false")
        else:
            warn(f"{named} are used as genes. To leave them out, --set cells.tidy=true")
    return expression


def _say_scale(expression: Expression, scale: Scale, cure: str | None) -> None:
    """`cure` is how to override a scale that was detected, up to the name of the other one."""
    verdict = (
        "counts, to be normalised and logged" if scale == "counts" else "already logged, to be used as it is"
    )
    other = "logged" if scale == "counts" else "counts"
    if cure:
        say(f"Expression: {expression.name} looks like {verdict}. If not, {cure}{other}")
    else:
        say(f"Expression: {expression.name} is taken as {verdict}.")


def _gathering(present: list[str], wanted: list[str]) -> sparse.csr_array:
    """Multiplying by this picks the wanted genes. Repeats of a name add up, so their order is immaterial."""
    places = {gene: place for place, gene in enumerate(wanted)}
    pairs = np.array([(n, places[gene]) for n, gene in enumerate(present) if gene in places], np.int32)
    return sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(present), len(wanted)))


def _inverse(totals: Any) -> np.ndarray:
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)


def _log_normalised(
    counts: sparse.csr_array, cell_total: float | None, totals: np.ndarray, expression: Expression
) -> sparse.csr_array:
    if (counts.data < 0).any():
        raise BibridgeError(
            f"The cells' {expression.name} has negative values, so it does not hold counts. "
            "Use --set cells.expression=logged, or name the counts with --set cells.layer=NAME "
            "(for fates and translate: --expression and --layer)."
        )
    factors = np.full(len(totals), _CELL_TOTAL) if cell_total is None else cell_total * _inverse(totals)
    return (sparse.diags_array(factors) @ counts).log1p()


def _most_variable(blocks: list[sparse.csr_array], count: int) -> np.ndarray:
    """The places of the genes of largest variance, in their original order."""
    sizes = [block.shape[0] for block in blocks]
    means, variances = map(np.array, zip(*map(column_moments, blocks), strict=True))
    variance = np.average(variances + (means - np.average(means, 0, sizes)) ** 2, 0, sizes)
    ranked = np.argsort(-variance, kind="stable")[:count]
    if not (varying := variance[ranked] > 1e-20).any():
        raise BibridgeError("No gene varies among the training cells. Check X, or set cells.layer or --rep.")
    return np.sort(ranked[varying])


def _centred_projection(values: sparse.csr_array, components: int) -> Projection:
    return Projection.standardising(values, each_column=False).reduced(values, components)


def _paper_projection(values: sparse.csr_array, components: int) -> Projection:
    """An SVD without centring, then a z-score of each component."""
    decomposition = import_extra("sklearn.decomposition", "cells")
    if values.shape[1] == 1:  # scikit-learn refuses it.
        return Projection.standardising(values, each_column=True)
    svd = decomposition.TruncatedSVD(min(components, *values.shape), random_state=0)
    spreads = svd.fit_transform(values).std(0)
    kept = spreads > 1e-6 * spreads.max()
    axes = np.ascontiguousarray(svd.components_[kept].T)
    return Projection(column_moments(values)[0], np.ones(values.shape[1]), axes, spreads[kept])

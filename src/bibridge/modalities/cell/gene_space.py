"""Cells on the principal axes of their variable genes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from bibridge.data.projection import Projection
from bibridge.modalities.cell.components import centred_projection, most_variable, paper_projection
from bibridge.modalities.cell.expression import (
    Expression,
    Scale,
    gene_columns,
    layers_of,
    stand_in_for_x,
)
from bibridge.modalities.cell.logs import Logs, unlogged
from bibridge.modalities.cell.normalising import CELL_TOTAL, are_near, gathering, inverse, log_normalised
from bibridge.modalities.cell.settings import CellSettings
from bibridge.model.codec import CodecState
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of, warn

_MOST_MISSING, _CELLS_FOR_A_MEDIAN = 0.25, 20
_ARRAYS = ("shares", "variable", "variances")
_WITHIN_REACH, _MARGIN = 0.99, 1.1
_SAME_TOTAL, _LIKE_TOTAL, _SLIGHTLY_NEGATIVE = 1.01, 1.5, 0.01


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
    log_base: float | None = None
    """The natural logarithm of the base of the model's logs, where the training data showed it."""
    total_range: list[float] | None = None
    """What nearly all training cells add up to, once their logs are undone."""
    variances: np.ndarray | None = None
    """(width,) of the codes."""

    @classmethod
    def fit(cls, adata: Any, rows: np.ndarray, settings: CellSettings) -> Self:
        expression, paper = _training_expression(adata, settings), settings.protocol == "paper"
        detected = expression.detect_scale(rows)
        scale = detected if settings.expression == "auto" else settings.expression
        _say_scale(expression, scale, "--set cells.expression=" if settings.expression == "auto" else None)
        genes = list(dict.fromkeys(expression.genes))
        if len(genes) < len(expression.genes):
            say(f"Added up the genes that share a name ({len(expression.genes) - len(genes):,} repeats).")
        gather = gathering(expression.genes, genes)
        logs = Logs.of(expression.sample(rows)) if scale == "logged" else Logs(1.0, True)
        # Counts that come later must be put on the scale that the user logged these at.
        cell_total, is_mixed = CELL_TOTAL, False
        if scale == "logged" and logs.is_normalised:
            sums = unlogged(expression.sample(rows), logs.base).sum(1)
            cell_total = float(np.median(sums[sums > 0]))
            if is_mixed := settings.tidy and not are_near(sums[sums > 0], cell_total, _SAME_TOTAL):
                say(f"The cells were logged at several totals, so all are brought to {cell_total:,.0f}.")
        blocks, totals, shares = [], [], np.zeros(len(genes))
        for block in expression.blocks(rows):
            block = block @ gather
            amounts = block if scale == "counts" else unlogged(block, logs.base)
            totals.append(amounts.sum(1))
            shares += inverse(totals[-1]) @ amounts
            if scale == "counts" or is_mixed:
                block = log_normalised(amounts, None if paper else cell_total, totals[-1], expression)
                block = block / (logs.base or 1)
            blocks.append(block)
        low = high = cell_total
        if not logs.is_normalised:
            low, cell_total, high = np.quantile(np.concatenate(totals), [0.01, 0.5, 0.99]).tolist()
        variable = most_variable(blocks, settings.genes)
        values = sparse.vstack([block[:, variable] for block in blocks], format="csr")
        del blocks
        projection = (paper_projection if paper else centred_projection)(values, settings.components)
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
            logs.base,
            None if paper else [low, high],
            projection.encode(values).var(0),
        )

    @property
    def is_normalised(self) -> bool:
        """Whether every training cell has the same total."""
        return self.total_range is not None and self.total_range[0] == self.total_range[1]

    @property
    def columns(self) -> list[str]:
        return [self.genes[place] for place in self.variable]

    def encode(self, adata: Any, rows: np.ndarray, scale: Scale | None, layer: str | None) -> np.ndarray:
        return np.concatenate([self._codes(*block) for block in self._logs(adata, rows, scale, layer)])

    def _codes(self, values: sparse.csr_array, absent: np.ndarray) -> np.ndarray:
        """A missing gene takes its expectation given the others, as in probabilistic PCA (Tipping and Bishop 1999)."""
        codes = self.projection.encode(values, absent)
        if not absent.any() or self.variances is None or self.projection.axes is None:
            return codes
        lost = self.projection.axes[absent].T @ self.projection.axes[absent]
        precision = np.eye(len(lost)) - lost + np.diag(self.variances.min() / self.variances)
        return codes + np.linalg.solve(precision, codes.T).T @ lost

    def values(self, adata: Any, rows: np.ndarray, scale: Scale | None) -> sparse.csr_array:
        """(rows, columns): the cells' own expression, in the units of `decode`."""
        return sparse.vstack([values for values, _ in self._logs(adata, rows, scale, None)], format="csr")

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
        gather = gathering(expression.genes, self.columns)
        known, covered = self._coverage(expression)
        base = Logs.of(expression.overview).base if scale == "logged" and self.log_base else None
        renormalising = scale == "counts" or self._needs_normalising(expression, base)
        for block in expression.blocks(rows):
            if renormalising:
                counts = block if scale == "counts" else unlogged(block, base)
                logs = log_normalised(counts @ gather, self.cell_total, counts @ known / covered, expression)
                yield logs / (self.log_base or 1), absent
            else:
                yield block @ gather * (base / self.log_base if base and self.log_base else 1), absent

    def _coverage(self, expression: Expression) -> tuple[np.ndarray, float]:
        """Which of the file's genes count towards a cell's total, and the share of a total that they have."""
        present = set(expression.genes)
        covered = self.shares[[gene in present for gene in self.genes]].sum() * inverse(self.shares.sum())
        return gathering(expression.genes, self.genes).sum(1), float(covered) or 1.0

    def _totals(self, expression: Expression, base: float | None) -> np.ndarray:
        known, covered = self._coverage(expression)
        totals = unlogged(expression.overview, base) @ known / covered
        return totals[totals > 0]

    def _needs_normalising(self, expression: Expression, base: float | None) -> bool:
        """Whether these logs can be undone, and are at another total than all the training cells were."""
        if not (base and self.is_normalised and self.cell_total):
            return False
        totals = self._totals(expression, base)
        if self._coverage(expression)[1] < 1 / _SAME_TOTAL:  # Each cell's total is then only an estimate.
            return not are_near(np.quantile(totals, [0.25, 0.75]), self.cell_total, _LIKE_TOTAL)
        return not are_near(totals, self.cell_total, _SAME_TOTAL)

    def _require_like_totals(self, expression: Expression) -> None:
        base = Logs.of(expression.overview).base if self.log_base else None
        totals = self._totals(expression, base or self.log_base)
        if not (self.total_range and self.non_negative and len(totals)) or (base and self.is_normalised):
            return
        (low, high), total = self.total_range, np.median(totals)
        margin = _LIKE_TOTAL if len(totals) >= _CELLS_FOR_A_MEDIAN else 10
        if not low / margin <= total <= high * margin:
            raise BibridgeError(
                f"Without their logarithm, the cells' {expression.name} has totals of about {total:,.0f}, and the "
                f"training cells had {self.cell_total:,.0f}. Normalise and log them as the training cells were, or "
                "give counts. If they were, add --expression logged."
            )

    def judge_scale(self, expression: Expression, rows: np.ndarray) -> Scale:
        """Whether new cells hold counts or logs. Says which."""
        self._require_same_scaling(expression)
        detected = expression.detect_scale(rows)
        # What misled the detection in training will mislead it again.
        scale = self.scale if detected == self.detected else detected
        cure = "fates and translate take --expression " if scale == detected else None
        _say_scale(expression, scale, cure)
        if scale == "logged":
            self._require_like_totals(expression)
        elif not self.non_negative:
            raise BibridgeError(
                f"The cells' {expression.name} holds counts, and the model was trained on values that were transformed "
                "or corrected, as their negative ones show. Treat these cells alike, or train on counts."
            )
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
        if self.non_negative and expression.negative_share() > _SLIGHTLY_NEGATIVE:
            raise BibridgeError(
                f"The cells' {expression.name} has negative values, unlike the training data, so it was "
                f"batch-corrected or transformed otherwise. Name the counts or logs {cure}"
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
            estimate = "its average in training" if self.variances is None else "what the other genes predict"
            warn(f"{counted}. Each counts as {estimate}.")

    def decode(self, codes: np.ndarray) -> np.ndarray:
        values = self.projection.decode(codes)
        if self.scale == "counts" and self.cell_total:  # No gene has more than the whole cell.
            np.minimum(values, np.log1p(self.cell_total), out=values)
        return np.maximum(values, 0, out=values) if self.non_negative else values

    def state(self) -> CodecState:
        arrays = {key: value for key in _ARRAYS if (value := getattr(self, key)) is not None}
        config = {
            key: value for key, value in vars(self).items() if key not in (*_ARRAYS, "genes", "projection")
        }
        tensors = {key: torch.tensor(value) for key, value in arrays.items()} | self.projection.tensors()
        return CodecState(config, tensors, {"genes.json": json.dumps(self.genes)})

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        arrays: dict[str, Any] = {key: state.tensors[key].numpy() for key in _ARRAYS if key in state.tensors}
        genes, projection = json.loads(state.documents["genes.json"]), Projection.from_tensors(state.tensors)
        return cls(genes, projection=projection, **arrays, **state.config)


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

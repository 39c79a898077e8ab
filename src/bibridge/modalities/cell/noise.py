"""From smooth expression to that of a measured cell, with the zeros and the variance that the components leave out."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.logs import are_multiples, smallest_values, unlogged

DISPERSIONS = np.array([0.003, 0.03, 0.1, 0.25, 0.5, 1, 2, 4, 8])
_POISSON_SHARES = (0, 0.1, 0.25, 0.5, 0.75)
_MEASURED_CELLS, _CALIBRATION_CELLS = 2000, 600
_LEVELS, _DEPTHS = np.linspace(0, 14, 281), 24
_SPARSE, _WHOLE_CELL = 0.2, 0.95
_BLUR, _DEPTH_CORRECTIONS = 0.2, 2


@dataclass(frozen=True)
class GaussianNoise:
    """For values that do not come from counts, such as those of cytometry or of batch correction."""

    spreads: np.ndarray
    """(genes,)"""

    def sample(self, space: GeneSpace, endpoints: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(cells, width) -> (cells, genes), in the units of `space.decode`."""
        values = space.decode(endpoints)
        values += self.spreads * random.normal(size=values.shape)
        return values.clip(min=0) if space.non_negative else values


@dataclass(frozen=True)
class CountNoise:
    """Counts whose normalised logarithm has the decoded expression as its mean.

    A cell's expression is log(1 + unit * counts), and its log unit is regressed on its state. A gene that the
    components miss is negative binomial. One that they hold has its noise already, and is only rounded.
    """

    slopes: np.ndarray
    """(width + 1,), with the intercept last."""
    scatter: np.ndarray
    bounds: np.ndarray
    """(2,) of the log units."""
    dispersions: np.ndarray
    """(genes,): places in `DISPERSIONS`."""
    drawn_shares: np.ndarray
    """(genes,): how often each is drawn, and not rounded."""
    total: np.ndarray
    """(): the sum of unit * counts, where the model's genes are the whole cell. Otherwise 0."""

    @classmethod
    def of_depths(cls, endpoints: np.ndarray, log_units: np.ndarray, genes: int, total: float) -> Self:
        """With every gene Poisson."""
        design = np.c_[endpoints, np.ones(len(endpoints))]
        ridge = np.diag([*[1.0] * endpoints.shape[1], 0.0])
        slopes = np.linalg.solve(design.T @ design + ridge, design.T @ log_units)
        bounds = np.array([log_units.min() - 1e-3, log_units.max() + 1e-3])
        scatter = np.array(np.std(log_units - design @ slopes))
        return cls(slopes, scatter, bounds, np.zeros(genes, np.int64), np.ones(genes), np.array(total))

    def calibrated(self, smooth: np.ndarray, real: np.ndarray, log_units: np.ndarray) -> Self:
        """So that each gene's samples lie as far from `smooth` (cells, genes) as its `real` values do."""
        random, units = np.random.default_rng(0), np.exp(log_units)[:, None]

        def scatter(counts: np.ndarray) -> np.ndarray:
            return np.square(np.log1p(units * counts) - smooth).mean(0)

        drawn = [scatter(self.draw(smooth, log_units, kind, random)) for kind in range(len(DISPERSIONS))]
        below, chances = _rounding(smooth, log_units, 0.0)
        rounded = scatter(below + (random.random(smooth.shape) < chances))
        mixed = [share * drawn[0] + (1 - share) * rounded for share in _POISSON_SHARES]
        best = np.abs(np.array(mixed + drawn) - np.square(real - smooth).mean(0)).argmin(0)
        shares = np.r_[_POISSON_SHARES, np.ones(len(drawn))]
        return replace(self, dispersions=(best - len(mixed)).clip(min=0), drawn_shares=shares[best])

    def towards(self, other: "CountNoise", share: float) -> "CountNoise":
        """For a time between two."""
        depths = {
            name: (1 - share) * getattr(self, name) + share * getattr(other, name)
            for name in ("slopes", "scatter", "bounds")
        }
        return replace(self if share < 0.5 else other, **depths)

    def sample(self, space: GeneSpace, endpoints: np.ndarray, random: np.random.Generator) -> np.ndarray:
        counts, units = self.counts(space, endpoints, random)
        return np.log1p(units * counts) / (space.log_base or 1)

    def counts(
        self, space: GeneSpace, endpoints: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """(cells, genes), and each cell's unit (cells, 1)."""
        log_units = endpoints @ self.slopes[:-1] + self.slopes[-1]
        log_units = (log_units + self.scatter * random.normal(size=len(endpoints))).clip(*self.bounds)
        smooth = space.decode(endpoints) * (space.log_base or 1)
        # Only where the components hold every gene whole. Otherwise a small value is a real chance of a count.
        is_exact = space.projection.width == len(self.drawn_shares)
        blur, depths = _BLUR * is_exact * (self.drawn_shares == 0), self.total / np.exp(log_units)
        # Small errors in the logarithms add up to a large one in the counts, which must not change a cell's depth.
        for _ in range(_DEPTH_CORRECTIONS if self.total else 0):
            means, (below, chances) = (
                self._means(smooth, log_units, self.dispersions),
                _rounding(smooth, log_units, blur),
            )
            expected = means @ self.drawn_shares + (below + chances) @ (1 - self.drawn_shares)
            log_units = (log_units + np.log(expected.clip(min=1) / depths)).clip(*self.bounds)
        units, counts = np.exp(log_units)[:, None], self.draw(smooth, log_units, self.dispersions, random)
        if (self.drawn_shares < 1).any():
            is_drawn, (below, chances) = (
                random.random(smooth.shape) < self.drawn_shares,
                _rounding(smooth, log_units, blur),
            )
            counts = np.where(is_drawn, counts, below + (random.random(smooth.shape) < chances))
        return counts, units

    def draw(
        self, smooth: np.ndarray, log_units: np.ndarray, kinds: np.ndarray | int, random: np.random.Generator
    ) -> np.ndarray:
        """Negative binomial counts (cells, genes). `kinds` are places in `DISPERSIONS`."""
        means = self._means(smooth, log_units, kinds)
        return random.poisson(random.gamma(1 / DISPERSIONS[kinds], means * DISPERSIONS[kinds]))

    def _means(self, smooth: np.ndarray, log_units: np.ndarray, kinds: np.ndarray | int) -> np.ndarray:
        depths = np.interp(log_units, self.bounds, [0, _DEPTHS - 1]).round().astype(int)
        levels = (smooth.clip(0, _LEVELS[-1]) / _LEVELS[1]).round().astype(int)
        exact = np.expm1(smooth.clip(0, _LEVELS[-1])) / np.exp(log_units)[:, None]
        return exact * self._ratio_table[kinds, depths[:, None], levels]

    @cached_property
    def _ratio_table(self) -> np.ndarray:
        """(dispersions, units, levels): the mean count whose logs average a level, over the count at that level.

        Frullani's integral gives E log(1 + a k) = int exp(-s) (1 - G(exp(-a s))) ds / s, where
        G(z) = (1 + dispersion * mean * (1 - z)) ** (-1 / dispersion) generates the negative binomial.
        """
        s, step = np.exp(np.arange(-30, 3.5, 0.5)), 0.5
        table = np.empty((len(DISPERSIONS), _DEPTHS, len(_LEVELS)))
        for kind, dispersion in enumerate(DISPERSIONS):
            for depth, unit in enumerate(np.exp(np.linspace(self.bounds[0], self.bounds[1], _DEPTHS))):
                means = np.geomspace(1e-6, 1e9, 120) / unit
                generated = (1 - dispersion * means[:, None] * np.expm1(-unit * s)) ** (-1 / dispersion)
                levels = step * (1 - generated) @ np.exp(-s)
                table[kind, depth] = np.interp(_LEVELS, levels, np.log(means * unit / np.expm1(levels)))
        return np.exp(table)


MeasurementNoise = GaussianNoise | CountNoise


def fit_noise(space: GeneSpace, adata: Any, rows: np.ndarray, endpoints: np.ndarray) -> MeasurementNoise:
    """From the training cells of one time, in ascending `rows`."""
    random = np.random.default_rng(0)
    some = np.sort(random.permutation(len(rows))[:_MEASURED_CELLS])
    rows, endpoints = rows[some], endpoints[some].astype(np.float64)
    logs = space.values(adata, rows, space.scale)
    depths = _units(space, adata, rows, logs) if space.non_negative else None
    usable = np.arange(len(rows)) if depths is None else np.flatnonzero(depths > 0)
    few = random.permutation(usable)[:_CALIBRATION_CELLS]
    smooth, real = space.decode(endpoints[few]), logs[few].toarray()
    if depths is None:
        return GaussianNoise(np.sqrt(np.square(real - smooth).mean(0)))
    is_whole_cell = (
        space.is_normalised and space.shares[space.variable].sum() > _WHOLE_CELL * space.shares.sum()
    )
    total = float(np.median(unlogged(logs[usable], space.log_base).sum(1))) if is_whole_cell else 0.0
    noise = CountNoise.of_depths(endpoints[usable], np.log(depths[usable]), logs.shape[1], total)
    base = space.log_base or 1
    return noise.calibrated(base * smooth, base * real, np.log(depths[few]))


def noise_tensors(noise: MeasurementNoise) -> dict[str, Tensor]:
    return {field.name: torch.tensor(getattr(noise, field.name)) for field in fields(noise)}


def stored_noise(tensors: dict[str, Tensor]) -> MeasurementNoise | None:
    kind = GaussianNoise if "spreads" in tensors else CountNoise
    return kind(**{name: tensor.numpy() for name, tensor in tensors.items()}) if tensors else None


def _units(space: GeneSpace, adata: Any, rows: np.ndarray, logs: sparse.csr_array) -> np.ndarray | None:
    """(rows,): what one count is worth, or 0 in an empty cell. None for values that are not from counts."""
    amounts = sparse.vstack(list(space.expression_of(adata).blocks(rows)), format="csr")
    amounts = unlogged(amounts, space.log_base) if space.scale == "logged" else amounts.maximum(0)
    is_whole = bool(np.allclose(amounts.data, amounts.data.round(), rtol=1e-5, atol=0))
    # Reads that were divided by a gene's length are no multiples of anything, but have the zeros of counts.
    loses_zeros = logs.nnz < (1 - _SPARSE) * np.prod(logs.shape) and space.projection.width < logs.shape[1]
    if not amounts.nnz or not (is_whole or loses_zeros or are_multiples(amounts)):
        return None
    # In a cell that was normalised, the smallest value is that of a single count.
    singles = 1.0 if is_whole else smallest_values(amounts)
    places = {gene: place for place, gene in enumerate(space.expression_of(adata).genes)}
    own = amounts[:, [places[gene] for gene in space.columns]].sum(1)
    scaled = unlogged(logs, space.log_base).sum(1)
    units = singles * np.divide(scaled, own, out=np.zeros_like(own), where=own > 0)
    return units if units.any() else None


def _rounding(
    smooth: np.ndarray, log_units: np.ndarray, blur: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The count just below, and the chance of one more that keeps the mean of the logarithm.

    A value within the share `blur` of a step from a count is that count, as a network lands only near one.
    """
    units = np.exp(log_units)[:, None]
    below = np.floor(np.expm1(smooth) / units)
    low, high = np.log1p(units * below), np.log1p(units * (below + 1))
    return below, (((smooth - low) / (high - low) - blur) / (1 - 2 * blur)).clip(0, 1)

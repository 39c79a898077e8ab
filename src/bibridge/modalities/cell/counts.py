"""From smooth expression to counts, with the zeros and the variance that sequencing adds."""

from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from bibridge.data.matrices import column_moments
from bibridge.modalities.cell.spaces import GeneSpace

MEASURED_CELLS = 2000
_DISPERSIONS = np.array([0.003, 0.03, 0.1, 0.25, 0.5, 1, 2, 4, 8])
_CALIBRATION_CELLS = 600


class CountNoise(nn.Module):
    """What some training cells of one time show of how they were sequenced."""

    endpoints: Tensor
    """(cells, width)"""
    units: Tensor
    """(cells,): what one count is worth in each cell, whose expression is log(1 + unit * counts)."""
    variances: Tensor
    """(genes,) of that expression."""

    def __init__(self, endpoints: Tensor, units: Tensor, variances: Tensor) -> None:
        super().__init__()
        for name, tensor in {"endpoints": endpoints, "units": units, "variances": variances}.items():
            self.register_buffer(name, tensor)

    @classmethod
    def measured(cls, space: GeneSpace, adata: Any, rows: np.ndarray, endpoints: np.ndarray) -> Self | None:
        """For ascending `rows`. None for expression that cannot have come from counts."""
        if not space.non_negative:
            return None
        expression = space.expression_of(adata)
        amounts = sparse.vstack(list(expression.blocks(rows)), format="csr")
        if space.scale == "logged":
            amounts = amounts.minimum(50).expm1()
        amounts, totals = amounts.maximum(0), amounts.sum(1)
        if not (seen := totals > 0).any():
            return None
        amounts, totals = amounts[seen], totals[seen]
        # In a cell that was normalised, the smallest value is that of a single count.
        is_whole = (amounts.data == amounts.data.round()).all()
        single = 1.0 if is_whole else np.minimum.reduceat(amounts.data, amounts.indptr[:-1])
        factors = (
            space.cell_total / totals
            if space.scale == "counts" and space.cell_total
            else np.ones(len(totals))
        )
        places = {gene: place for place, gene in enumerate(expression.genes)}
        logged = (sparse.diags_array(factors) @ amounts[:, [places[gene] for gene in space.columns]]).log1p()
        parts = (endpoints[seen], single * factors, column_moments(sparse.csr_array(logged))[1])
        return cls(*(torch.tensor(part, dtype=torch.float32) for part in parts))

    @classmethod
    def stored_in(cls, tensors: dict[str, Tensor], prefix: str) -> Self | None:
        names = [prefix + name for name in ("endpoints", "units", "variances")]
        return cls(*(tensors[name] for name in names)) if names[0] in tensors else None


class CountSampler:
    """Negative binomial counts whose normalised logarithm has the decoded expression as its mean.

    A cell's depth is regressed on its state. Each gene's dispersion is the one that reproduces its variance.
    """

    def __init__(self, space: GeneSpace, noise: CountNoise) -> None:
        self._space = space
        endpoints = noise.endpoints.cpu().double().numpy()
        log_units = noise.units.cpu().double().log().numpy()
        design = np.c_[endpoints, np.ones(len(endpoints))]
        ridge = np.diag([*[1.0] * endpoints.shape[1], 0.0])
        self._slopes = np.linalg.solve(design.T @ design + ridge, design.T @ log_units)
        self._scatter = np.std(log_units - design @ self._slopes)
        self._log_units = np.linspace(log_units.min() - 1e-3, log_units.max() + 1e-3, 24)
        self._levels = np.linspace(0, 14, 281)
        self._ratios = np.stack([self._mean_ratios(dispersion) for dispersion in _DISPERSIONS])
        self._kinds = self._misfits(noise).argmin(0)

    def draw(self, endpoints: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(cells, width) -> (cells, genes)."""
        log_units = endpoints @ self._slopes[:-1] + self._slopes[-1]
        log_units = log_units + self._scatter * random.normal(size=len(endpoints))
        return self._counts(self._space.decode(endpoints), log_units, self._kinds, random)

    def _counts(
        self, expression: np.ndarray, log_units: np.ndarray, kinds: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """`kinds` are the genes' places in `_DISPERSIONS`."""
        depths = np.interp(log_units, self._log_units, np.arange(len(self._log_units))).round().astype(int)
        expression = expression.clip(0, self._levels[-1])
        levels = (expression / self._levels[1]).round().astype(int)
        units = np.exp(log_units.clip(*self._log_units[[0, -1]]))[:, None]
        means = np.expm1(expression) / units * self._ratios[kinds, depths[:, None], levels]
        return random.poisson(random.gamma(1 / _DISPERSIONS[kinds], means * _DISPERSIONS[kinds]))

    def _mean_ratios(self, dispersion: float) -> np.ndarray:
        """(units, levels): the mean count that gives a level on average, over the count that gives it exactly.

        Frullani's integral gives E log(1 + a k) = int exp(-s) (1 - G(exp(-a s))) ds / s, where
        G(z) = (1 + dispersion * mean * (1 - z)) ** (-1 / dispersion) generates the negative binomial.
        """
        s, step = np.exp(np.arange(-30, 3.5, 0.5)), 0.5
        ratios = []
        for unit in np.exp(self._log_units):
            means = np.geomspace(1e-6, 1e9, 120) / unit
            generated = (1 - dispersion * means[:, None] * np.expm1(-unit * s)) ** (-1 / dispersion)
            levels = step * (1 - generated) @ np.exp(-s)
            ratios.append(np.exp(np.interp(self._levels, levels, np.log(means * unit / np.expm1(levels)))))
        return np.stack(ratios)

    def _misfits(self, noise: CountNoise) -> np.ndarray:
        """(dispersions, genes): how far the variance of counts drawn for real cells is from their own."""
        random = np.random.default_rng(0)
        cells = random.permutation(len(noise.units))[:_CALIBRATION_CELLS]
        expression = self._space.decode(noise.endpoints.cpu().double().numpy()[cells])
        units = noise.units.cpu().double().numpy()[cells]
        drawn = (
            self._counts(expression, np.log(units), np.full(expression.shape[1], kind), random)
            for kind in range(len(_DISPERSIONS))
        )
        variances = [np.log1p(units[:, None] * counts).var(0) for counts in drawn]
        return np.abs(variances - noise.variances.cpu().numpy())

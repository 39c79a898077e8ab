"""Scores with bootstrap intervals, and paired tests between them.

The resamples depend on the number of rows alone. So two scores of the same rows are paired replicate by
replicate, and can be compared without the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

CONFIDENCE = 0.95
RESAMPLES = 1000
FEWEST_ROWS = 10
"""Below this a bootstrap claims far more certainty than there is."""
_RESAMPLES_PER_PASS = 50
_ROUNDING_ERROR = 1e-6  # Of float32 features. It is systematic, so it would pass for a difference.


@dataclass(frozen=True)
class Score:
    value: float
    samples: int
    replicates: tuple[float, ...]
    """The value in each resample. Empty where there is no interval."""
    floor: float | None = None
    """The least that the value can be, where replicates come from an expansion that can pass it."""

    @property
    def interval(self) -> tuple[float, float] | None:
        if not self.replicates:
            return None
        return _percentiles(np.clip(self.replicates, self.floor, np.inf))


@dataclass(frozen=True)
class Difference:
    value: float
    interval: tuple[float, float]
    p_value: float


def bootstrap(rows: np.ndarray, of_means: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Score:
    """The mean of `rows` (N,), or a function of the column means of (N, K) that maps (..., K) to (...)."""
    rows = np.asarray(rows, np.float64)
    count, value = len(rows), float(of_means(rows.mean(0)))
    if count < FEWEST_ROWS:
        return Score(value, count, ())
    random = np.random.default_rng(count)

    def weights() -> np.ndarray:
        draws = random.integers(count, size=(_RESAMPLES_PER_PASS, count))
        draws += count * np.arange(_RESAMPLES_PER_PASS)[:, None]
        return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)

    sums = np.concatenate([weights() @ rows for _ in range(RESAMPLES // _RESAMPLES_PER_PASS)])
    with np.errstate(divide="ignore", invalid="ignore"):
        replicates = of_means(sums / count)
    return Score(value, count, tuple(replicates.tolist()) if np.isfinite(replicates).all() else ())


def bootstrap_groups(values: np.ndarray, groups: np.ndarray) -> Score:
    """The mean of `values` (N,), resampling whole `groups`. A NaN is left out, but its group still counts."""
    places, known = np.unique(groups, return_inverse=True)[1], ~np.isnan(values)
    totals = np.c_[np.bincount(places, np.where(known, values, 0)), np.bincount(places, known)]
    return bootstrap(totals, lambda means: means[..., 0] / means[..., 1])


def paired_difference(score: Score, baseline: Score) -> Difference | None:
    """`score` minus `baseline`, both of the same rows, with a two-sided test. None without intervals."""
    if not (score.replicates and baseline.replicates and score.samples == baseline.samples):
        return None
    observed = score.value - baseline.value
    replicates = np.subtract(score.replicates, baseline.replicates)
    # Centred, the replicates show what chance alone does.
    as_large = np.count_nonzero(np.abs(replicates - observed) >= abs(observed) - _ROUNDING_ERROR)
    return Difference(observed, _percentiles(replicates), (1 + int(as_large)) / (1 + len(replicates)))


def _percentiles(replicates: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(replicates, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)

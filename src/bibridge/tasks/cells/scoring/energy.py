"""The energy distance between two sets of cells, as a score and as a test (Szekely and Rizzo 2013)."""

from collections.abc import Iterable

import numpy as np
from scipy import stats

from bibridge.evaluation.results import Metric
from bibridge.evaluation.similarity import squared_distances

ENERGY = Metric(
    "energy_distance",
    "Energy distance",
    "lower",
    "Predicted and real cells",
    meaning="2 E|a - b| - E|a - a'| - E|b - b'| for predicted cells a and real ones b. It is 0 on average if they are "
    "alike, and may fall below that by chance.",
)
_SHUFFLES = 499


def energy_terms(made: np.ndarray, real: np.ndarray) -> np.ndarray:
    """(real,): their mean is the unbiased distance, and each varies as its cell's influence on it does."""
    across, own = _distances(real, made).mean(1), _distances(real, real).sum(1) / (len(real) - 1)
    return 2 * (across - own) + own.mean() - _distances(made, made).sum() / (len(made) * (len(made) - 1))


def difference_p_value(strata: Iterable[tuple[np.ndarray, np.ndarray]], random: np.random.Generator) -> float:
    """Of the summed distances between the two sides of each stratum, against shuffles within it.

    The tail is that of a gamma law with the shuffles' moments, since many conditions need small p-values.
    """
    sums = np.zeros(1 + _SHUFFLES)
    for first, second in strata:
        cells = np.r_[first, second]
        sides = np.repeat(np.array([1 / len(first), -1 / len(second)], np.float32), [len(first), len(second)])
        weights = np.vstack([sides, random.permuted(np.tile(sides, (_SHUFFLES, 1)), axis=1)])
        distances = _distances(cells, cells)
        distances = (distances - distances.mean()).astype(np.float32)
        sums -= len(first) * len(second) / len(cells) * (weights @ distances * weights).sum(1)
    observed, null = sums[0], sums[1:]
    if null.std() < 1e-9:
        return 1.0
    return float(stats.pearson3.sf(observed, max(stats.skew(null), 0), null.mean(), null.std()))


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sqrt(np.concatenate(list(squared_distances(first, second))))

"""How well predicted rows (N, columns) agree with the true ones."""

import numpy as np

from bibridge.evaluation.bootstrap import Score, bootstrap

_NO_VARIANCE = 1e-10  # Columns are of about unit scale, so less than this is rounding error.


def squared_errors(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """(N,): the mean over the columns."""
    return np.square(predicted.astype(np.float64) - true).mean(1)


def varying_columns(values: np.ndarray) -> np.ndarray:
    return values.var(0, dtype=np.float64) > _NO_VARIANCE


def r_squared(predicted: np.ndarray, true: np.ndarray) -> Score:
    """One less the squared error over the variance, both summed over the columns. Some column must vary."""
    # Centring each resample anew would shrink its variance, and shift the interval off the value.
    rows = np.c_[squared_errors(predicted, true), np.square(_centred(true)).mean(1)]
    return bootstrap(rows, lambda means: 1 - means[..., 0] / means[..., 1])


def mean_correlation(predicted: np.ndarray, true: np.ndarray) -> Score:
    """Pearson's r, averaged over the columns whose true values vary. A constant prediction scores 0."""

    def of_means(means: np.ndarray) -> np.ndarray:
        x, y, xx, yy, xy = np.split(means, 5, axis=-1)
        variances = np.array([xx - x * x, yy - y * y])
        spread = np.sqrt(np.where((variances > _NO_VARIANCE).all(0), variances.prod(0), np.inf))
        return ((xy - x * y) / spread).mean(-1)

    x, y = (_centred(values[:, varying_columns(true)]) for values in (predicted, true))
    return bootstrap(np.hstack([x, y, x * x, y * y, x * y]), of_means)


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(0, dtype=np.float64)

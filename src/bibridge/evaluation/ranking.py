"""The average rank of Table 3."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata


def average_ranks(losses: Sequence[np.ndarray]) -> np.ndarray:
    """(methods,), from a (methods, numbers) array for each metric, in which lower is better.

    Ties share their ranks. A metric with two numbers, as the cycle error has, counts once: by their mean rank.
    """
    return np.mean([rankdata(metric, axis=0).mean(1) for metric in losses], axis=0)

"""The Frechet distance between Gaussians fitted to two sets of features: FID (appendix J.1) and its kin."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bibridge.evaluation.bootstrap import Score, bootstrap

_ROWS_PER_PASS = 4096


class FittedGaussian:
    """Of features (N, D) with N above 1. The covariance is `root @ root.T`, of any rank."""

    def __init__(self, features: np.ndarray) -> None:
        self.features, self.mean = features, features.mean(0, dtype=np.float64)

    def centred(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self.features), _ROWS_PER_PASS):
            yield self.features[start : start + _ROWS_PER_PASS] - self.mean

    @cached_property
    def root(self) -> np.ndarray:
        covariance = sum(rows.T @ rows for rows in self.centred()) / (len(self.features) - 1)
        variances, axes = np.linalg.eigh(covariance)
        kept = variances > 1e-12 * max(variances[-1], 1e-12)
        return axes[:, kept] * np.sqrt(variances[kept])

    def influences(self, gap: np.ndarray, turn: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
        """(N,): the derivative of the distance by each row's weight, up to a constant."""
        whiten = (self.root / np.square(self.root).sum(0)) @ turn
        return np.concatenate(
            [
                2 * rows @ gap + np.square(rows).sum(1) - np.square(rows @ whiten) @ overlaps
                for rows in self.centred()
            ]
        )


def frechet_distance(generated: FittedGaussian, reference: FittedGaussian) -> Score:
    """|m1 - m2|^2 + tr C1 + tr C2 - 2 tr (C1 C2)^(1/2), for sets whose rows i belong together.

    Resampling repeats rows, which inflates the distance, and each resample would cost a decomposition. So
    the interval resamples the first-order expansion in the rows' weights, which is centred on the estimate.
    The estimate's own upward bias remains: compare only distances from equally many rows.
    """
    gap = generated.mean - reference.mean
    left, overlaps, right = np.linalg.svd(generated.root.T @ reference.root, full_matrices=False)
    spread = np.square(generated.root).sum() + np.square(reference.root).sum()
    distance = gap @ gap + spread - 2 * overlaps.sum()
    influences = generated.influences(gap, left, overlaps) + reference.influences(-gap, right.T, overlaps)
    return bootstrap(distance + influences - influences.mean(), lambda mean: np.maximum(mean, 0))

"""The maximum mean discrepancy between two sets of vectors, with a Gaussian kernel."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from bibridge.evaluation.bootstrap import Score, bootstrap_groups
from bibridge.evaluation.similarity import squared_distances

_MOST_POINTS_FOR_A_MEDIAN = 2048


def median_bandwidth(points: np.ndarray) -> float:
    """The median of the distances that are not zero, among a fixed selection where there are many points."""
    distances = pdist(points[np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS_FOR_A_MEDIAN]])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def squared_mmd(generated: np.ndarray, real: np.ndarray, bandwidth: float, groups: np.ndarray) -> Score:
    """The biased estimate, as in Table 3. Row i of both sets belongs to group i, and groups are resampled.

    Plain resampling would add the bias a second time, so the replicates are of a first-order expansion.
    That also needs each kernel value only once.
    """
    points, signs = np.concatenate([generated, real]), np.repeat([1.0, -1.0], len(real))
    blocks = squared_distances(points, points)
    witness = np.concatenate([np.exp(block / (-2 * bandwidth**2), out=block) @ signs for block in blocks])
    shares = (witness[: len(real)] - witness[len(real) :]) / len(real)
    score = bootstrap_groups(2 * shares - shares.mean(), groups)
    return replace(score, value=max(score.value, 0.0), floor=0.0)

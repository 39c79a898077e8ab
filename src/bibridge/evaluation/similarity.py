"""How near things are to each other, in pixels or in a judge's features."""

import numpy as np

_ROWS_PER_PASS = 1024


def unit(features: np.ndarray) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-12)


def cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (unit(first) * unit(second)).sum(-1)


def mutual_cosine(variations: np.ndarray) -> np.ndarray:
    """(N, V, D) -> (N,): the mean over distinct pairs, which is the "diversity" of appendix J.2."""
    first, second = np.triu_indices(variations.shape[1], 1)
    units = unit(variations)
    return (units @ units.transpose(0, 2, 1))[:, first, second].mean(1)


def pixel_errors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,): the mean squared error of uint8 images, on a scale of 0 to 1."""
    return np.array([np.square(a / 255 - b / 255).mean() for a, b in zip(first, second, strict=True)])


def retrieval_ranks(queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """(N,): how many rows of `gallery` are nearer to query i than row i is, by L2. A duplicate is not."""
    ranks = np.zeros(len(queries), np.int64)
    for start in range(0, len(queries), _ROWS_PER_PASS):
        rows = slice(start, min(len(queries), start + _ROWS_PER_PASS))
        asked, right = _flat(queries[rows]), _flat(gallery[rows])
        # Squared distances, less the query's own square, which they all share.
        own = (right * (right - 2 * asked)).sum(1)
        bar = own - 1e-12 * np.square(right).sum(1)
        for first in range(0, len(gallery), _ROWS_PER_PASS):
            others = _flat(gallery[first : first + _ROWS_PER_PASS])
            ranks[rows] += (np.square(others).sum(1) - 2 * asked @ others.T < bar[:, None]).sum(1)
    return ranks


def _flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1).astype(np.float64)

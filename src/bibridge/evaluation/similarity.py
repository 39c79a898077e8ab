"""How near things are to each other, in pixels, in a judge's features or in a codec's space."""

from collections.abc import Iterator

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


def squared_distances(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """(some queries, gallery) at a time, so that memory stays bounded."""
    others = _flat(gallery)
    squares = np.square(others).sum(1)
    for start in range(0, len(queries), _ROWS_PER_PASS):
        asked = _flat(queries[start : start + _ROWS_PER_PASS])
        distances = -2 * asked @ others.T
        distances += squares
        distances += np.square(asked).sum(1, keepdims=True)
        yield distances.clip(0, out=distances)


def nearest_rows(queries: np.ndarray, gallery: np.ndarray, count: int = 1) -> np.ndarray:
    """(N, count): the rows of `gallery` that are nearest to each query, in no particular order."""
    blocks = squared_distances(queries, gallery)
    return np.concatenate([block.argpartition(count - 1)[:, :count].copy() for block in blocks])


def distance_to_nearest(queries: np.ndarray, gallery: np.ndarray, rank: int = 1) -> np.ndarray:
    """(N,): from each query to the row of `gallery` that is the `rank`-th nearest."""
    blocks = squared_distances(queries, gallery)
    return np.sqrt(np.concatenate([np.partition(block, rank - 1)[:, rank - 1].copy() for block in blocks]))


def _flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1).astype(np.float64)

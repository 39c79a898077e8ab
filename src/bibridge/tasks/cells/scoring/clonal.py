"""What clones say about generated cells, and what they predict with no model at all."""

import math

import numpy as np
from scipy import sparse

from bibridge.evaluation.similarity import nearest_rows
from bibridge.tasks.cells.cell_data import CellPairs
from bibridge.tasks.cells.timepoints import Cells

_MOST_NEIGHBOURS = 30


def fate_hits(generated: np.ndarray, pairs: CellPairs, late: Cells) -> np.ndarray:
    """(pairs,): whether the nearest labelled late cell of the pairs has the partner's type. NaN if it has none."""
    labelled = pairs.labels >= 0
    nearest = _nearest_among(generated, late, pairs.late[labelled])
    return np.where(labelled, late.labels[nearest] == pairs.labels, np.nan)


def clone_hits(generated: np.ndarray, pairs: CellPairs, late: Cells) -> np.ndarray:
    """(pairs,): whether the nearest late cell of the pairs is in the pair's clone, among any others."""
    return np.asarray(late.members[_nearest_among(generated, late, pairs.late), pairs.clones], np.float64)


def observed_shares(early: Cells, late: Cells) -> np.ndarray:
    """(early cells, types): the types of the late cells of each one's clones. NaN where none has a label."""
    types = late.labels[:, None] == np.arange(len(late.label_names))
    counts = early.members @ (late.members.T @ types.astype(np.float64))
    totals = counts.sum(1, keepdims=True)
    return counts / np.where(totals > 0, totals, np.nan)


def brier_scores(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(cells,), summed over the types."""
    return np.square(padded(probabilities, shares) - shares).sum(1)


def padded(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """In the shape of `shares`. The types that the probabilities lack come last, and were given 0."""
    return np.broadcast_to(
        np.pad(probabilities, [(0, 0), (0, shares.shape[1] - probabilities.shape[1])]), shares.shape
    )


def nearest_known(queries: np.ndarray, cells: Cells, known: np.ndarray) -> np.ndarray:
    """(queries, neighbours): places in `cells`, among those that `known` marks."""
    places = np.flatnonzero(known)
    return places[nearest_rows(queries, cells.endpoints[places], neighbour_count(len(places)))]


def neighbour_count(cells: int) -> int:
    return min(_MOST_NEIGHBOURS, math.isqrt(cells))


def relatives_of_neighbours(
    queries: np.ndarray, source: Cells, target: Cells, random: np.random.Generator
) -> np.ndarray:
    """For each query, a `target` cell from the clone of one of the nearest training cells of `source`."""
    neighbours = nearest_known(queries, source, source.splits == "train")
    chosen = neighbours[np.arange(len(queries)), random.integers(neighbours.shape[1], size=len(queries))]
    clones = _any_column(source.members[chosen], random)
    return target.endpoints[_any_column(target.members.T.tocsr()[clones], random)]


def _any_column(members: sparse.csr_array, random: np.random.Generator) -> np.ndarray:
    return members.indices[random.integers(members.indptr[:-1], members.indptr[1:])]


def _nearest_among(generated: np.ndarray, cells: Cells, places: np.ndarray) -> np.ndarray:
    distinct = np.unique(places)
    return distinct[nearest_rows(generated, cells.endpoints[distinct])[:, 0]]

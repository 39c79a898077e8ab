"""What clones teach about where an early cell's descendants go, as a function that any early cell can be given to.

The late cells are divided into states, and a kernel logistic regression predicts a clone's shares of them:
logit(x, state) = log(the state's share of the population) + pull * <x, state> + features(x) W features(state).
The second term is the cost of optimal transport, so the clones also say how far that can be trusted.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special
from scipy.spatial.distance import cdist

from bibridge.evaluation.similarity import nearest_rows
from bibridge.runtime.errors import import_extra
from bibridge.tasks.cells.timepoints import Cells

_MOST_STATES, _CELLS_PER_STATE, _MOST_CLUSTERED = 192, 12, 10_000
_LANDMARKS, _STATE_FEATURES, _MOST_EXAMPLES = 192, 48, 4000
_PENALTIES = (3, 1, 0.3, 0.1, 0.03, 0.01, 0.003)
_FOLDS, _CLONES_TO_CHOOSE_BY = 5, 400
_PULL_PENALTY = 0.05


@dataclass(frozen=True)
class States:
    """Small clusters of the late training cells."""

    centres: np.ndarray

    @classmethod
    def of(cls, late: Cells) -> Self:
        cells = np.unique(late.endpoints.astype(np.float64), axis=0)
        cells = np.random.default_rng(0).permutation(cells)[:_MOST_CLUSTERED]
        count = min(_MOST_STATES, max(len(cells) // _CELLS_PER_STATE, min(len(cells), 16)))
        means = import_extra("sklearn.cluster", "cells").KMeans(count, n_init=1, max_iter=20, random_state=0)
        return cls(means.fit(cells).cluster_centers_)

    def __len__(self) -> int:
        return len(self.centres)

    def places(self, cells: Cells) -> np.ndarray:
        return nearest_rows(cells.endpoints, self.centres)[:, 0]

    def shares_by_group(self, late: Cells, groups: np.ndarray) -> np.ndarray:
        """(len(groups), states): how the late cells of each of `groups` are spread."""
        counts = np.zeros((2 + max(groups.max(), late.groups.max()), len(self)))
        np.add.at(counts, (late.groups, self.places(late)), 1)
        return (counts / counts.sum(1, keepdims=True).clip(min=1))[groups]


class _Examples(NamedTuple):
    features: np.ndarray
    """(cells, features). The others are (cells, states)."""
    offsets: np.ndarray
    nearness: np.ndarray
    shares: np.ndarray
    """Weighted, so that each clone counts once."""

    def some(self, chosen: np.ndarray) -> "_Examples":
        return _Examples(*(array[chosen] for array in self))


class FateRegression:
    def __init__(self, early: Cells, shares: np.ndarray, late: Cells, states: States) -> None:
        """`shares` (early cells, states) are those of each cell's clone, and `late` is the whole population."""
        self.states, random = states, np.random.default_rng(0)
        chosen = np.sort(random.permutation(len(early))[:_MOST_EXAMPLES])
        early, shares = early[chosen], shares[chosen]
        self._landmarks = random.permutation(early.endpoints)[:_LANDMARKS]
        self._reach = _typical_distance(self._landmarks)
        self._whitening = _eigen_features(self._landmarks, -0.5, _LANDMARKS)
        self._of_states = _eigen_features(states.centres, 0.5, _STATE_FEATURES)
        raw = self._kernel_features(early)
        self._mean, self._spread = raw.mean(0), np.sqrt(raw.var(0).sum()) or 1.0
        self._centre, self._directions = early.endpoints.mean(0), states.centres - late.endpoints.mean(0)
        self._directions /= np.std((early.endpoints - self._centre) @ self._directions.T) or 1.0
        _, clones, sizes = np.unique(early.clones, return_inverse=True, return_counts=True)
        examples = self._examples(early, late)._replace(shares=shares / sizes[clones, None])
        self._weights = self._fit(examples, *self._best_penalty(examples, clones))

    def shares(self, early: Cells, late: Cells) -> np.ndarray:
        """(early cells, states): where each one's descendants are expected among `late`."""
        return np.exp(self._log_shares(self._weights, self._examples(early, late)))

    def _kernel_features(self, early: Cells) -> np.ndarray:
        features = np.exp(-cdist(early.endpoints, self._landmarks) / self._reach) @ self._whitening
        if early.contexts is None:
            return features
        return np.c_[features, 0.5 * (early.contexts[:, None] == np.arange(len(early.codec.context_names)))]

    def _examples(self, early: Cells, late: Cells) -> _Examples:
        features = np.c_[(self._kernel_features(early) - self._mean) / self._spread, np.ones(len(early))]
        offsets = np.log(self.states.shares_by_group(late, early.groups).clip(min=1e-30))
        return _Examples(
            features, offsets, (early.endpoints - self._centre) @ self._directions.T, offsets[:0]
        )

    def _log_shares(self, weights: np.ndarray, examples: _Examples) -> np.ndarray:
        pull, matrix = weights[0], weights[1:].reshape(examples.features.shape[1], -1)
        logits = examples.offsets + pull * examples.nearness + examples.features @ matrix @ self._of_states.T
        return special.log_softmax(logits, axis=1)

    def _fit(self, examples: _Examples, penalty: float, start: np.ndarray | None) -> np.ndarray:
        size = 1 + examples.features.shape[1] * self._of_states.shape[1]
        penalties, totals = (
            np.r_[_PULL_PENALTY, np.full(size - 1, penalty)],
            examples.shares.sum(1, keepdims=True),
        )
        # The optimiser needs few steps if it sees weights of about equal curvature.
        sizes = np.outer(totals[:, 0] @ examples.features**2, self._of_states.var(0))
        scales = (np.r_[totals.sum(), sizes.ravel()] / 2 + penalties) ** -0.5

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            weights = scaled * scales
            log_shares = self._log_shares(weights, examples)
            errors = totals * np.exp(log_shares) - examples.shares
            slopes = np.r_[
                np.vdot(errors, examples.nearness), (examples.features.T @ (errors @ self._of_states)).ravel()
            ]
            value = penalties @ weights**2 / 2 - np.vdot(examples.shares, log_shares)
            return value, (slopes + penalties * weights) * scales

        first = np.zeros(size) if start is None else start / scales
        options = {"maxiter": 40, "ftol": 1e-5}
        return scales * optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options=options).x

    def _best_penalty(self, examples: _Examples, clones: np.ndarray) -> tuple[float, np.ndarray | None]:
        """By cross-validation over clones, with weights to start from. Many clones need few folds."""
        folds = [clones % _FOLDS == fold for fold in range(_FOLDS)]
        folds = folds[: -(-_CLONES_TO_CHOOSE_BY * _FOLDS // (clones.max() + 1))]
        fits: list = [None] * len(folds)
        best_loss, best = np.inf, (float(_PENALTIES[0]), None)
        for penalty in _PENALTIES:
            fits = [
                self._fit(examples.some(~held), penalty, fit) for held, fit in zip(folds, fits, strict=True)
            ]
            loss = -sum(
                np.vdot(examples.shares[held], self._log_shares(fit, examples.some(held)))
                for held, fit in zip(folds, fits, strict=True)
            )
            if loss > best_loss:
                break
            best_loss, best = loss, (penalty, fits[0])
        return best


def _typical_distance(points: np.ndarray) -> float:
    distances = cdist(points, points)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _eigen_features(points: np.ndarray, power: float, most: int) -> np.ndarray:
    """(points, features): the leading eigenvectors of their kernel, each times a power of its eigenvalue.

    The kernel exp(-distance) has detail at every scale, so it needs no bandwidth of the data's own.
    """
    values, vectors = np.linalg.eigh(np.exp(-cdist(points, points) / _typical_distance(points)))
    kept = np.flatnonzero(values > 1e-6 * values[-1])[-most:]
    return vectors[:, kept] * values[kept] ** power

"""Fate probabilities against what held-out clones became, and what the training clones predict without a model."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bibridge.evaluation.bootstrap import bootstrap_groups
from bibridge.evaluation.results import Metric, Result
from bibridge.evaluation.scorer import unless_impossible
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.scoring import clonal
from bibridge.tasks.cells.scoring.pair_scores import NO_LABELS
from bibridge.tasks.cells.scoring.predictors import SourceCells, transported

_GROUP = "Fate probabilities"
METRICS = (
    Metric(
        "fate_brier",
        "Brier score",
        "lower",
        _GROUP,
        meaning="The squared error of a cell's fate probabilities against its clone's real shares, from 0 to 2.",
    ),
    Metric(
        "fate_calibration",
        "Calibration error",
        "lower",
        _GROUP,
        meaning="The share of probability that is misplaced. At 0, a fate given 30% follows 30% of the time.",
    ),
)
_BINS, _PARTNERS, _FOLDS = 10, 64, 5
_INVERSE_PENALTIES = np.logspace(-4, 2, 7)


class FateScores:
    """The methods that give probabilities give them for the `progenitors`."""

    def __init__(self, data: CellData, clones: np.ndarray, calibrated: bool) -> None:
        self._data, self.metrics = data, METRICS[: 1 + calibrated]
        places = np.flatnonzero(data.early.members[:, clones].sum(1))
        self.progenitors = SourceCells.of(data.early, places)
        self._shares = clonal.observed_shares(data.early, data.late)
        self._observed, self._families = self._shares[places], data.clone_families[data.early.clones[places]]

    def score(self, result: Result, fates: Callable[[], np.ndarray]) -> None:
        with unless_impossible(result, [metric.key for metric in self.metrics]):
            if np.isnan(self._observed).all():
                raise BibridgeError(NO_LABELS)
            given = clonal.padded(fates(), self._observed)
            briers = clonal.brier_scores(given, self._observed)
            result.scores["fate_brier"] = bootstrap_groups(briers, self._families)
            if len(self.metrics) > 1:
                self._calibrate(result, given, given - self._observed)

    def _calibrate(self, result: Result, given: np.ndarray, errors: np.ndarray) -> None:
        """The share of all probability that is misplaced, when it is pooled into bins of like probabilities.

        Resampling an absolute value would add its bias again, so each bin keeps the sign that it has in all data.
        """
        bins, known = np.minimum(given * _BINS, _BINS - 1).astype(int), ~np.isnan(errors)
        counts, said, excess = (
            np.bincount(bins[known], of, _BINS) for of in (None, given[known], errors[known])
        )
        score = bootstrap_groups((np.sign(excess)[bins] * errors).sum(1) / 2, self._families)
        result.scores["fate_calibration"] = replace(score, floor=0.0)
        points = np.c_[said, said - excess][counts > 0] / counts[counts > 0, None]
        result.examples["calibration"] = np.c_[points, counts[counts > 0]].round(4).tolist()

    def overall(self) -> np.ndarray:
        return self._shares[self._known()].mean(0, keepdims=True)

    def of_nearest_clones(self) -> np.ndarray:
        nearest = clonal.nearest_known(self.progenitors.endpoints, self._data.early, self._known())
        return self._shares[nearest].mean(1)

    def by_transport(self, random: np.random.Generator) -> np.ndarray:
        early, late = self._data.all_early, self._data.all_late
        early, late = early[early.splits == "train"], late[(late.splits == "train") & (late.labels >= 0)]
        if not len(late):
            raise BibridgeError("No late training cell has a type.")
        partners = transported(self.progenitors, early, late, _PARTNERS, random)
        return np.eye(len(late.label_names))[late.labels[partners]].mean(1)

    def by_logistic_regression(self, result: Result) -> np.ndarray:
        """Its penalty is chosen by cross-validation over the training clones."""
        known, early = self._known(), self._data.early
        cells, shares = early.endpoints[known], self._shares[known]
        folds = np.unique(self._data.clone_families[early.clones[known]], return_inverse=True)[1] % _FOLDS
        best, least = float(_INVERSE_PENALTIES[0]), np.inf
        for inverse in _INVERSE_PENALTIES if folds.any() else ():
            error = sum(
                np.square(_logistic(cells[~out], shares[~out], inverse, cells[out]) - shares[out]).sum()
                for out in folds == np.unique(folds)[:, None]
            )
            best, least = (float(inverse), error) if error < least else (best, least)
        result.facts["inverse_penalty"] = best
        return _logistic(cells, shares, best, self.progenitors.endpoints)

    def _known(self) -> np.ndarray:
        marked = (self._data.early.splits == "train") & (self._shares.sum(1) > 0)
        if not marked.any():
            raise BibridgeError("No training clone has a late cell with a type.")
        return marked


def _logistic(
    cells: np.ndarray, shares: np.ndarray, inverse_penalty: float, queries: np.ndarray
) -> np.ndarray:
    """A cell is an example of each type that its clone has, weighted by that type's share."""
    (rows, types), probabilities = shares.nonzero(), np.zeros((len(queries), shares.shape[1]))
    if len(present := np.unique(types)) == 1:
        probabilities[:, present] = 1
        return probabilities
    regression = import_extra("sklearn.linear_model", "cells").LogisticRegression(
        C=inverse_penalty, max_iter=200
    )
    # Only a penalty that is far too weak is slow to converge, and cross-validation rejects it.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        probabilities[:, present] = regression.fit(cells[rows], types, shares[rows, types]).predict_proba(
            queries
        )
    return probabilities

"""Whether generated cells pass for held-out real ones, without being copies. No clones are needed."""

import numpy as np
from scipy import stats

from bibridge.core.direction import Direction
from bibridge.evaluation.bootstrap import FEWEST_ROWS, Score, bootstrap
from bibridge.evaluation.mmd import median_bandwidth, squared_mmd
from bibridge.evaluation.results import Metric, Result
from bibridge.evaluation.scatter_plots import Plane
from bibridge.evaluation.scorer import unless_impossible
from bibridge.evaluation.similarity import distance_to_nearest
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.scoring.predictors import Predictor, SourceCells
from bibridge.tasks.cells.timepoints import Cells

GROUP = "Generated and real cells"
METRICS = (
    Metric(
        "told_apart",
        "Told apart",
        "lower",
        GROUP,
        meaning="How well a classifier tells generated cells from real ones (AUROC). 0.5 is ideal, and 1 is always.",
        ideal=0.5,
    ),
    Metric(
        "copying",
        "Copying",
        "lower",
        GROUP,
        meaning="How often a generated cell is nearer to a training cell than a real one is. Up to 0.5 is fine.",
        ideal=0.5,
    ),
    Metric(
        "population_mmd",
        "Population MMD",
        "lower",
        GROUP,
        4,
        "How far the generated cells, as a set, lie from the real ones.",
    ),
)
RANKED = (("told_apart",), ("population_mmd",))
_MOST_CELLS, _MOST_TRAINING_CELLS, _TREES, _NEIGHBOUR = 2000, 20_000, 100, 5


class PopulationScores:
    def __init__(self, data: CellData, split: str) -> None:
        early, late, random = data.all_early, data.all_late, np.random.default_rng(0)
        training = random.permutation(np.flatnonzero(late.splits == "train"))[:_MOST_TRAINING_CELLS]
        real = random.permutation(np.flatnonzero(late.splits == split))[:_MOST_CELLS]
        sources, real = _matched(early, late, real, split, random)
        self.training, self.real = late.endpoints[training], late.endpoints[real]
        self.sources, self._bandwidth = SourceCells.of(early, sources), median_bandwidth(self.training)
        self.borrowed = int((early.splits[sources] != split).sum())
        """How many sources are not of the split, since it has none in their group."""

    def score(self, result: Result, cross: Predictor, plane: Plane) -> None:
        with unless_impossible(result, [metric.key for metric in METRICS]):
            if not len(self.real):
                raise BibridgeError("No held-out late cell has early cells in its group.")
            made, rows = cross(self.sources, Direction.FORWARD), np.arange(len(self.real))
            result.examples["late"] = plane.place(made)
            result.scores["population_mmd"] = squared_mmd(made, self.real, self._bandwidth, rows)
            if len(self.real) < FEWEST_ROWS:
                raise BibridgeError(f"It needs {FEWEST_ROWS} held-out cells of each time.")
            result.scores["told_apart"] = told_apart(made, self.real, self.training)
            own, usual = (distance_to_nearest(cells, self.training) for cells in (made, self.real))
            result.scores["copying"] = _auroc(-own, -usual)
            result.facts["distance_to_training"] = (
                f"{np.median(own):.3g}, and {np.median(usual):.3g} for real cells"
            )


def told_apart(generated: np.ndarray, real: np.ndarray, other_real: np.ndarray) -> Score:
    """The out-of-bag AUROC of extra trees that see the coordinates, and how crowded each cell's place is."""
    cells = np.r_[generated, real]
    features = np.c_[cells, distance_to_nearest(cells, other_real, min(_NEIGHBOUR, len(other_real)))]
    trees = import_extra("sklearn.ensemble", "cells").ExtraTreesClassifier(
        _TREES, bootstrap=True, oob_score=True, random_state=0
    )
    chances = trees.fit(features, np.arange(len(cells)) < len(generated)).oob_decision_function_[:, 1]
    return _auroc(chances[: len(generated)], chances[len(generated) :])


def _auroc(generated: np.ndarray, real: np.ndarray) -> Score:
    """The chance that a generated cell's value is above a real one's. The interval is of DeLong's expansion."""
    count, ranks = len(real), stats.rankdata(np.r_[generated, real])
    above = (ranks[:count] - stats.rankdata(generated)) / count
    below = 1 - (ranks[count:] - stats.rankdata(real)) / count
    return bootstrap(above + below - above.mean())


def _matched(
    early: Cells, late: Cells, real: np.ndarray, split: str, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As many distinct sources as real cells, group by group, so that the two populations should be alike."""
    sources, kept = [real[:0]], [real[:0]]
    for group in np.unique(late.groups[real]):
        offered, own = early.groups == group, real[late.groups[real] == group]
        held_out = offered & (early.splits == split)
        sources.append(
            random.permutation(np.flatnonzero(held_out if held_out.any() else offered))[: len(own)]
        )
        kept.append(own[: len(sources[-1])])
    return np.concatenate(sources), np.concatenate(kept)

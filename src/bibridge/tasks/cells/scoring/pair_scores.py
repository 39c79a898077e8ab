"""Table 3's scores: how near a generated cell comes to a clone relative of its source."""

from dataclasses import replace

import numpy as np

from bibridge.core.direction import Direction
from bibridge.evaluation.bootstrap import Score, bootstrap_groups
from bibridge.evaluation.mmd import median_bandwidth, squared_mmd
from bibridge.evaluation.regression_scores import squared_errors
from bibridge.evaluation.results import Metric, Result
from bibridge.evaluation.scatter_plots import Plane
from bibridge.evaluation.scorer import unless_impossible
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.scoring import clonal
from bibridge.tasks.cells.scoring.predictors import Predictor, SourceCells

GROUP = "Paired cells"
_MSE = "The squared error of a sampled {} against a real one of the clone. It favours the average cell."
_NEAREST = "How often the real late cell nearest to a sampled descendant {}."
_CYCLE = "The squared error of {} cell after going to the other time and back. It favours no change."
METRICS = (
    Metric("forward_mse", "Forward MSE", "lower", GROUP, meaning=_MSE.format("descendant")),
    Metric("reverse_mse", "Reverse MSE", "lower", GROUP, meaning=_MSE.format("progenitor")),
    Metric(
        "forward_mmd",
        "Forward MMD",
        "lower",
        GROUP,
        4,
        "How far the sampled descendants, as a set, lie from the real ones. It shows a lack of spread.",
    ),
    Metric(
        "fate_knn",
        "Fate kNN",
        "higher",
        GROUP,
        meaning=_NEAREST.format("has the type of the pair's real one"),
    ),
    Metric(
        "clone_knn", "Clone kNN", "higher", GROUP, meaning=_NEAREST.format("is of the progenitor's own clone")
    ),
    Metric("cycle_mse_early", "Cycle MSE, early", "lower", GROUP, meaning=_CYCLE.format("an early")),
    Metric("cycle_mse_late", "Cycle MSE, late", "lower", GROUP, meaning=_CYCLE.format("a late")),
)
RANKED = (
    ("forward_mse",),
    ("reverse_mse",),
    ("forward_mmd",),
    ("fate_knn",),
    ("clone_knn",),
    ("cycle_mse_early", "cycle_mse_late"),
)
NO_LABELS = "The late cells have no types. Name their column with --label-key."
_PAPER_PAIRS = 512


class PairScores:
    def __init__(self, data: CellData, split: str, as_in_paper: bool) -> None:
        self.pairs, self.training, self._late = data.fixed_pairs(split), data.fixed_pairs("train"), data.late
        if as_in_paper:
            columns = {name: column for name, column in vars(self.pairs).items() if column is not None}
            self.pairs = replace(self.pairs, **{name: c[:_PAPER_PAIRS] for name, c in columns.items()})
        self.bandwidth = None if as_in_paper else median_bandwidth(self.training.x1)
        self.clones = np.unique(self.pairs.clones)
        self._early = SourceCells(self.pairs.x0, self.pairs.contexts, data.early.groups[self.pairs.early])

    def score(self, result: Result, cross: Predictor, plane: Plane | None) -> None:
        pairs, early, late, scores = self.pairs, self._early, self._late, result.scores
        labelled = bool((pairs.labels >= 0).any())

        def mean(values: np.ndarray) -> Score:
            return bootstrap_groups(values, pairs.families)

        with unless_impossible(
            result, ["forward_mse", "forward_mmd", "fate_knn", "clone_knn", "cycle_mse_early"]
        ):
            made = cross(early, Direction.FORWARD)
            if plane:
                result.examples["late"] = plane.place(made)
            bandwidth = self.bandwidth or median_bandwidth(np.concatenate([made, pairs.x1]))
            result.facts["mmd_bandwidth"] = round(bandwidth, 4)
            scores["forward_mse"] = mean(squared_errors(made, pairs.x1))
            scores["forward_mmd"] = squared_mmd(made, pairs.x1, bandwidth, pairs.families)
            scores["clone_knn"] = mean(clonal.clone_hits(made, pairs, late))
            if labelled:
                scores["fate_knn"] = mean(clonal.fate_hits(made, pairs, late))
            scores["cycle_mse_early"] = mean(
                squared_errors(cross(early.at(made), Direction.REVERSE), pairs.x0)
            )
        with unless_impossible(result, ["reverse_mse", "cycle_mse_late"]):
            made = cross(early.at(pairs.x1), Direction.REVERSE)
            scores["reverse_mse"] = mean(squared_errors(made, pairs.x0))
            scores["cycle_mse_late"] = mean(
                squared_errors(cross(early.at(made), Direction.FORWARD), pairs.x1)
            )
        if not labelled:
            with unless_impossible(result, ["fate_knn"]):
                raise BibridgeError(NO_LABELS)

"""The scores of a cell model and of its baselines: as a population, and by clone where there are clones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from bibridge.core.direction import Direction
from bibridge.evaluation import defaults
from bibridge.evaluation.bootstrap import Score
from bibridge.evaluation.conclusions import Question, counted
from bibridge.evaluation.ranking import average_ranks
from bibridge.evaluation.results import Metric, Report, Result
from bibridge.evaluation.scatter_plots import Plane
from bibridge.evaluation.score_plots import calibration_panels
from bibridge.evaluation.scorer import EndpointScorer, Figures
from bibridge.runtime.errors import BibridgeError, require_choice
from bibridge.runtime.limits import Limit, require_amount
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.fates.probabilities import Cohort, sample_fates
from bibridge.tasks.cells.scoring import clonal, pair_scores, population_scores
from bibridge.tasks.cells.scoring.fate_scores import FateScores
from bibridge.tasks.cells.scoring.pair_scores import PairScores
from bibridge.tasks.cells.scoring.population_scores import PopulationScores
from bibridge.tasks.cells.scoring.predictors import Predictor, SourceCells, model_predictor, transported
from bibridge.tasks.cells.trajectories import Trajectory

_PROTOCOLS = ("clean", "paper")
_BECOMES, _LOOKS_REAL = "Does it predict what a progenitor becomes?", "Do generated cells pass for real ones?"
Fates = Callable[[FateScores], np.ndarray]


@dataclass(frozen=True)
class CellScoreOptions:
    split: str
    protocol: str = "clean"
    count: int = defaults.COUNT
    leave_out: str | float | None = None

    def __post_init__(self) -> None:
        require_choice("protocol", self.protocol, _PROTOCOLS)
        require_amount(Limit.COUNT, "count", self.count)


class CellScorer(EndpointScorer):
    kind = "cells"

    def __init__(
        self, name: str, data: CellData, options: CellScoreOptions, seed: int, thorough: bool
    ) -> None:
        """Unless `thorough`, it gives only Table 3 and the Brier score, beside their three baselines."""
        linked = data.late.splits
        paired = "train" in linked and (options.split == "train" or bool((linked != "train").any()))
        super().__init__(name, linked if paired else data.all_late.splits, options.split, options.count, seed)
        if any("train" not in cells.splits for cells in (data.all_early, data.all_late)):
            raise BibridgeError(
                "The baselines need training cells, and all of these are held out. Give the training cells too."
            )
        if options.protocol == "paper" and not paired:
            raise BibridgeError(
                "The paper's protocol scores held-out clones, and there are none. Leave out --protocol."
            )
        self.data, self._thorough = data, thorough
        self._pairs = PairScores(data, self.split, options.protocol == "paper") if paired else None
        self._fates = FateScores(data, self._pairs.clones, thorough) if self._pairs else None
        self._population = PopulationScores(data, self.split) if thorough or not paired else None
        first_group = pair_scores.GROUP if paired else population_scores.GROUP
        self.metrics = [
            *pair_scores.METRICS * paired,
            *population_scores.METRICS * bool(self._population),
            Metric(
                "average_rank",
                "Average rank",
                "lower",
                first_group,
                2,
                "A network's mean place among the networks, over the scores that the notes below name.",
            ),
            *(self._fates.metrics if self._fates else ()),
        ]
        real = self._population.real if self._population else self._pairs and self._pairs.pairs.x1
        title, late = f"Real and generated cells of time {data.settings.to_time}", data.all_late
        self.planes = {"late": Plane(title, late.endpoints[late.splits == "train"], np.asarray(real))}
        self.settings |= {"protocol": options.protocol, "training_protocol": data.settings.protocol}
        settings, codec = data.settings, late.codec
        self.notes.append(
            f"Forward is {settings.key} {settings.from_time} to {settings.to_time}. "
            f"Distances are in the {data.space_name}, scaled to unit variance."
        )
        if self._population:
            self._describe_population(self._population)
        if self._pairs:
            self._describe_pairs(self._pairs, options.protocol)
        if settings.protocol == "paper":
            context = f", and the model is told each descendant's {codec.context_key}" * bool(
                codec.context_key
            )
            self.warnings.append(
                f"LEAKS: with cells.protocol=paper, the cell space was fitted on held-out clones too{context}."
            )

    def _describe_population(self, population: PopulationScores) -> None:
        self.units, self.resampled = len(population.real), "cells"
        self.extent = f"{self.units:,} late cells"
        self.questions = [
            Question(_LOOKS_REAL, "told_apart", "cells"),
            Question(_LOOKS_REAL, "population_mmd", "cells"),
        ]
        self.settings |= {
            "late_cells": self.units,
            "times": [self.data.settings.from_time, self.data.settings.to_time],
        }
        self.notes.append(
            f"Told apart is the AUROC of extra trees on {self.units:,} generated and as many real late cells. "
            "It is ideal at 0.5, and so is Copying. ot copies the training cell that optimal transport pairs with "
            "the source."
        )
        if population.borrowed:
            self.notes.append(
                f"{population.borrowed:,} of those come from early cells that are not in the {self.split} split, "
                "since it has none of their group."
            )

    def _describe_pairs(self, scores: PairScores, protocol: str) -> None:
        pairs, clones = scores.pairs, len(scores.clones)
        self.units, self.resampled = len(np.unique(pairs.families)), "clone families"
        # Pairs are drawn with replacement, so their number says nothing of how much data there is.
        early, late = (len(np.unique(cells)) for cells in (pairs.early, pairs.late))
        distinct = len(np.unique(np.c_[pairs.early, pairs.late], axis=0))
        self.extent = (
            f"{counted(distinct, 'distinct pairs')} of {early:,} early and {counted(late, 'late cells')} "
            f"in {counted(clones, 'clones')}"
        )
        units = "clones" if self.units == clones else self.resampled
        self.questions = [
            Question(_BECOMES, "fate_brier", units),
            Question(_BECOMES, "clone_knn", units, "It puts {} of its samples in the right clone"),
            *self.questions,
            Question(_LOOKS_REAL, "forward_mmd", units),
        ]
        self.settings |= {"pairs": len(pairs), "clones": clones, "families": self.units}
        self.settings["mmd_bandwidth"] = scores.bandwidth
        kernel = (
            "each method's own MMD bandwidth"
            if scores.bandwidth is None
            else f"one MMD bandwidth, {scores.bandwidth:.3g}, from the real training cells"
        )
        self.notes += [
            f"Scoring protocol: {protocol}, with {kernel}. Training protocol: {self.data.settings.protocol}.",
            "nearest-kin copies a relative of one of the nearest training cells: a descendant forward, and a "
            "progenitor in reverse.",
            "MSE favours the mean cell and cycle MSE the identity, so a faithful sampler loses on both. "
            "Judge it by MMD, the kNN scores and the Brier score.",
        ]
        if verdict := self.data.barcodes_between(self.data.scored):
            self.notes.append(f"Between these times, the barcodes {verdict}.")
        if protocol == "paper":
            self.warnings.append(
                f"As in the paper, only the first {clones} clones are scored, which is too few to rank methods, "
                "and each MMD has its own kernel. Leave out --protocol to score all clones alike."
            )

    def score_baselines(self) -> list[Result]:
        data, random = self.data, np.random.default_rng(self.seed % 2**63)
        training = [cells[cells.splits == "train"] for cells in (data.all_early, data.all_late)]
        ends = [cells.endpoints for cells in training]
        if self._pairs:
            ends = [self._pairs.training.x0, self._pairs.training.x1]

        def mean(cells: SourceCells, direction: Direction) -> np.ndarray:
            return np.broadcast_to(direction.order(*ends)[1].mean(0), cells.endpoints.shape)

        def relatives(cells: SourceCells, direction: Direction) -> np.ndarray:
            return clonal.relatives_of_neighbours(
                cells.endpoints, *direction.order(data.early, data.late), random
            )

        def transport(cells: SourceCells, direction: Direction) -> np.ndarray:
            source, target = direction.order(*training)
            return target.endpoints[transported(cells, source, target, 1, random)[:, 0]]

        def score(name: str, method: str, cross: Predictor, fates: Fates) -> Result:
            return self._score(Result(name, {"method": method}), cross, fates)

        no_fate = partial(_refuse, "A progenitor that stays as it is has no fate.")
        results = [
            score("identity", "The source itself", lambda cells, _: cells.endpoints, no_fate),
            score(
                "mean",
                "The mean training cell, and the clones' overall fate shares",
                mean,
                FateScores.overall,
            ),
        ]
        if self._pairs:
            neighbours = clonal.neighbour_count(int((data.early.splits == "train").sum()))
            method = f"The clones of the {neighbours} nearest training progenitors"
            results.append(score("nearest-kin", method, relatives, FateScores.of_nearest_clones))
        if self._population:
            method = "Optimal transport to the training cells, which sees no clones"
            results.append(score("ot", method, transport, lambda fates: fates.by_transport(random)))
        if self._pairs and self._thorough:
            logistic = Result(
                "logistic", {"method": "Logistic regression on the training clones' fate shares"}
            )
            no_cells = partial(_refuse, "It gives probabilities, and no cells.")
            results.append(
                self._score(logistic, no_cells, lambda fates: fates.by_logistic_regression(logistic))
            )
        return results

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        def trajectory(direction: Direction) -> Trajectory:
            times = direction.order(self.data.all_early.codec.time, self.data.all_late.codec.time)
            return Trajectory.of(sampling.model, direction, *times)

        def fates(scores: FateScores) -> np.ndarray:
            late = self.data.late
            if not ((late.labels >= 0) & (late.labels < len(late.codec.label_names))).any():
                raise BibridgeError(
                    "The model was not trained with these types. Train it with this --label-key."
                )
            cohort = Cohort(trajectory(Direction.FORWARD), scores.progenitors.sources)
            return sample_fates([cohort], sampling, self.count).probabilities

        self._score(result, model_predictor(trajectory, sampling), fates)

    def _score(self, result: Result, cross: Predictor, fates: Fates) -> Result:
        if self._pairs:
            self._pairs.score(result, cross, None if self._population else self.planes["late"])
        if self._population:
            self._population.score(result, cross, self.planes["late"])
        if self._fates:
            self._fates.score(result, partial(fates, self._fates))
        return result

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        about = super().describe(models, results)
        if ranked := rank_methods(models, pair_scores.RANKED if self._pairs else population_scores.RANKED):
            which = (
                "They are those of paired cells, with the two cycle errors as one."
                if self._pairs
                else "Copying is left out."
            )
            about["notes"].append(
                f"The average rank is among the {len(models)} networks alone, over {ranked} metrics. {which}"
            )
        return about

    def report(
        self, models: Sequence[Result], baselines: Sequence[Result], against: str, **about: Any
    ) -> Report:
        """What no score can show is said with the first answer, where it cannot be missed."""
        report, caveats = super().report(models, baselines, against, **about), []
        if self.data.settings.coupling == "ot":
            caveats.append(
                "Without barcodes, the model assumes that cells change as little as they can (optimal transport)."
            )
        if not self._pairs:
            caveats.append(
                "No held-out clone links these times, so the scores show whether the right cells are generated, "
                "and not whether each comes from the right progenitor. Nothing here confirms a fate probability."
            )
        for answer in report["conclusion"]["answers"][:1]:
            answer["answer"] = " ".join([answer["answer"], *caveats])
        return report

    def figures(self, report: Report, results: Sequence[Result]) -> Figures:
        figures = super().figures(report, results)
        if curves := {
            r.name: np.array(r.examples["calibration"]) for r in results if "calibration" in r.examples
        }:
            figures.plots["Predicted probabilities, and the shares that followed"] = calibration_panels(
                curves
            )
        return figures


def rank_methods(results: Sequence[Result], ranked: Sequence[tuple[str, ...]] = pair_scores.RANKED) -> int:
    """Give each of several results its average rank over the metrics that all have. Returns their number."""
    metrics = (*pair_scores.METRICS, *population_scores.METRICS)
    signs = {metric.key: 1 if metric.better == "lower" else -1 for metric in metrics}
    losses = [
        np.array([[signs[key] * result.scores[key].value for key in keys] for result in results])
        for keys in ranked
        if all(key in result.scores for result in results for key in keys)
    ]
    if len(results) < 2 or not losses:
        return 0
    for result, rank in zip(results, average_ranks(losses), strict=True):
        result.scores["average_rank"] = Score(float(rank), len(losses), ())
    return len(losses)


def _refuse(reason: str, *_: object) -> NoReturn:
    raise BibridgeError(reason)

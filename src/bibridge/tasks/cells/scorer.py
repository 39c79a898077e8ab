"""Table 3's scores of a cell model, and the Brier score of its fate probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count as counting
from typing import Any

import numpy as np
import torch

from bibridge.core.direction import Direction
from bibridge.evaluation import defaults
from bibridge.evaluation.agreement import squared_errors
from bibridge.evaluation.bootstrap import Score, bootstrap_groups
from bibridge.evaluation.discrepancy import median_bandwidth, squared_mmd
from bibridge.evaluation.planes import Plane
from bibridge.evaluation.ranking import average_ranks
from bibridge.evaluation.results import Metric, Result
from bibridge.evaluation.scorer import EndpointScorer, finite, unless_impossible
from bibridge.runtime.errors import BibridgeError, require_choice
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources, sample_targets
from bibridge.tasks.cells import kinship
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.fates import sample_fates

_PAIRS, _FATES = "Paired cells", "Fate probabilities"
METRICS = (
    Metric("forward_mse", "Forward MSE", "lower", _PAIRS),
    Metric("reverse_mse", "Reverse MSE", "lower", _PAIRS),
    Metric("forward_mmd", "Forward MMD", "lower", _PAIRS, 4),
    Metric("fate_knn", "Fate kNN", "higher", _PAIRS),
    Metric("clone_knn", "Clone kNN", "higher", _PAIRS),
    Metric("cycle_mse_early", "Cycle MSE, early", "lower", _PAIRS),
    Metric("cycle_mse_late", "Cycle MSE, late", "lower", _PAIRS),
    Metric("average_rank", "Average rank", "lower", _PAIRS, 2),
    Metric("fate_brier", "Brier score", "lower", _FATES),
)
_RANKED = (
    ("forward_mse",),
    ("reverse_mse",),
    ("forward_mmd",),
    ("fate_knn",),
    ("clone_knn",),
    ("cycle_mse_early", "cycle_mse_late"),
)
_PROTOCOLS = ("clean", "paper")
_PAPER_PAIRS = 512
_LEGS = 4
_NO_LABELS = "The late cells have no types. Name their column with --label-key."

Crossing = Callable[[np.ndarray, Direction], np.ndarray]
"""Gives a cell of the other time for each pair's source, with fresh noise at each call."""


@dataclass(frozen=True)
class CellScoreOptions:
    split: str
    protocol: str = "clean"
    count: int = defaults.COUNT


class CellScorer(EndpointScorer):
    kind, metrics, resampled = "cells", METRICS, "clone families"

    def __init__(self, name: str, data: CellData, options: CellScoreOptions, seed: int) -> None:
        super().__init__(name, data.clone_splits, options.split, options.count, seed)
        protocol = options.protocol
        require_choice("protocol", protocol, _PROTOCOLS)
        if "train" not in data.clone_splits:
            raise BibridgeError(
                "The baselines need training clones, and all of these are held out. Give the training cells too."
            )
        self.data, self.pairs, train = data, data.fixed_pairs(self.split), data.fixed_pairs("train")
        if protocol == "paper":
            columns = {name: column for name, column in vars(self.pairs).items() if column is not None}
            self.pairs = replace(self.pairs, **{name: c[:_PAPER_PAIRS] for name, c in columns.items()})
        self.bandwidth = None if protocol == "paper" else median_bandwidth(train.x1)
        self._means = {Direction.FORWARD: train.x1.mean(0), Direction.REVERSE: train.x0.mean(0)}
        clones = np.unique(self.pairs.clones)
        self._progenitors = np.flatnonzero(data.early.members[:, clones].sum(1))
        self._shares = kinship.observed_shares(data.early, data.late)
        self.units = len(np.unique(self.pairs.families))
        self.extent = f"{len(self.pairs):,} pairs from {len(clones):,} clones"
        title = f"Real and generated cells of time {data.settings.to_time}"
        self.planes = {"late": Plane(title, data.late.endpoints[data.late.splits == "train"], self.pairs.x1)}
        self.settings |= {
            "protocol": protocol,
            "training_protocol": data.settings.protocol,
            "pairs": len(self.pairs),
            "clones": len(clones),
            "families": self.units,
            "mmd_bandwidth": self.bandwidth,
        }
        self._describe(protocol, len(clones))

    def _describe(self, protocol: str, clones: int) -> None:
        settings, codec = self.data.settings, self.data.late.codec
        space = f"axes of {settings.rep}" if settings.rep else f"components of {len(codec.columns):,} genes"
        kernel = (
            "each method's own MMD bandwidth"
            if self.bandwidth is None
            else f"one MMD bandwidth, {self.bandwidth:.3g}, from the real training cells"
        )
        self.notes += [
            f"Forward is {settings.time_key} {settings.from_time} to {settings.to_time}. "
            f"Distances are in the {codec.width} scaled {space}.",
            f"Scoring protocol: {protocol}, with {kernel}. Training protocol: {settings.protocol}.",
            "identity, mean and nearest-kin need no network. nearest-kin copies a relative of one of the nearest "
            "training cells: a descendant forward, and a progenitor in reverse.",
            "MSE favours the mean cell and cycle MSE the identity, so a faithful sampler loses on both. "
            "Judge it by MMD, the kNN scores and the Brier score.",
        ]
        if protocol == "paper":
            self.warnings.append(
                f"As in the paper, only the first {clones} clones are scored, which is too few to rank methods, "
                "and each MMD has its own kernel. Leave out --protocol to score all clones alike."
            )
        if settings.protocol == "paper":
            context = f", and the model is told each descendant's {codec.context_key}" * bool(
                codec.context_key
            )
            self.warnings.append(
                f"LEAKS: with cells.protocol=paper, the cell space was fitted on held-out clones too{context}."
            )

    def score_baselines(self) -> list[Result]:
        early, late, random = self.data.early, self.data.late, np.random.default_rng(self.seed % 2**63)

        def mean(cells: np.ndarray, direction: Direction) -> np.ndarray:
            return np.broadcast_to(self._means[direction], cells.shape)

        def kin(cells: np.ndarray, direction: Direction) -> np.ndarray:
            return kinship.kin_of_neighbours(cells, *direction.order(early, late), random)

        def known() -> np.ndarray:
            marked = (early.splits == "train") & (self._shares.sum(1) > 0)
            if not marked.any():
                raise BibridgeError("No training clone has a late cell with a type.")
            return marked

        def no_shares() -> np.ndarray:
            raise BibridgeError("A progenitor that stays as it is has no fate.")

        def mean_shares() -> np.ndarray:
            return self._shares[known()].mean(0, keepdims=True)

        def kin_shares() -> np.ndarray:
            return self._shares[
                kinship.nearest_known(early.endpoints[self._progenitors], early, known())
            ].mean(1)

        neighbours = kinship.neighbour_count(int((early.splits == "train").sum()))
        baselines: list[tuple[str, str, Crossing, Callable[[], np.ndarray]]] = [
            ("identity", "The source itself", lambda cells, _: cells, no_shares),
            ("mean", "The mean of the training pairs, and their overall fate shares", mean, mean_shares),
            ("nearest-kin", f"The clones of the {neighbours} nearest training progenitors", kin, kin_shares),
        ]
        return [
            self._score(Result(name, {"method": method}), cross, fates)
            for name, method, cross, fates in baselines
        ]

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        early, seeds = self.data.early, counting(_LEGS * sampling.seed)

        def cross(cells: np.ndarray, direction: Direction) -> np.ndarray:
            # With one seed, the way back would repeat the noise of the way out.
            leg = replace(sampling, seed=next(seeds))
            batches = sample_targets(leg, _sources(cells, self.pairs.contexts), direction, 1)
            return finite(torch.cat([targets[:, 0].float().cpu() for _, targets in batches]).numpy())

        def fates() -> np.ndarray:
            late = self.data.late
            if not ((late.labels >= 0) & (late.labels < len(late.codec.label_names))).any():
                raise BibridgeError(
                    "The model was not trained with these types. Train it with this --label-key."
                )
            contexts = None if early.contexts is None else early.contexts[self._progenitors]
            sources = _sources(early.endpoints[self._progenitors], contexts)
            return finite(sample_fates(sampling, sources, Direction.FORWARD, self.count).probabilities)

        self._score(result, cross, fates)

    def _score(self, result: Result, cross: Crossing, fates: Callable[[], np.ndarray]) -> Result:
        pairs, late, scores = self.pairs, self.data.late, result.scores
        labelled = bool((pairs.labels >= 0).any())

        def mean(values: np.ndarray) -> Score:
            return bootstrap_groups(values, pairs.families)

        with unless_impossible(
            result, ["forward_mse", "forward_mmd", "fate_knn", "clone_knn", "cycle_mse_early"]
        ):
            made = cross(pairs.x0, Direction.FORWARD)
            result.examples["late"] = self.planes["late"].place(made)
            bandwidth = self.bandwidth or median_bandwidth(np.concatenate([made, pairs.x1]))
            result.facts["mmd_bandwidth"] = round(bandwidth, 4)
            scores["forward_mse"] = mean(squared_errors(made, pairs.x1))
            scores["forward_mmd"] = squared_mmd(made, pairs.x1, bandwidth, pairs.families)
            scores["clone_knn"] = mean(kinship.clone_hits(made, pairs, late))
            if labelled:
                scores["fate_knn"] = mean(kinship.fate_hits(made, pairs, late))
            scores["cycle_mse_early"] = mean(squared_errors(cross(made, Direction.REVERSE), pairs.x0))
        with unless_impossible(result, ["reverse_mse", "cycle_mse_late"]):
            made = cross(pairs.x1, Direction.REVERSE)
            scores["reverse_mse"] = mean(squared_errors(made, pairs.x0))
            scores["cycle_mse_late"] = mean(squared_errors(cross(made, Direction.FORWARD), pairs.x1))
        with unless_impossible(result, ["fate_brier"] if labelled else ["fate_knn", "fate_brier"]):
            if not labelled:
                raise BibridgeError(_NO_LABELS)
            errors = kinship.brier_scores(fates(), self._shares[self._progenitors])
            families = self.data.clone_families[self.data.early.clones[self._progenitors]]
            scores["fate_brier"] = bootstrap_groups(errors, families)
        return result

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        about = super().describe(models, results)
        if ranked := rank_methods(models):
            about["notes"].append(
                f"The average rank is among the {len(models)} networks alone, over {ranked} metrics. "
                "The two cycle errors count as one, and the Brier score is left out."
            )
        return about


def rank_methods(results: Sequence[Result]) -> int:
    """Give each of several results its average rank over the metrics that all have. Returns their number."""
    signs = {metric.key: 1 if metric.better == "lower" else -1 for metric in METRICS}
    losses = [
        np.array([[signs[key] * result.scores[key].value for key in keys] for result in results])
        for keys in _RANKED
        if all(key in result.scores for result in results for key in keys)
    ]
    if len(results) < 2 or not losses:
        return 0
    for result, rank in zip(results, average_ranks(losses), strict=True):
        result.scores["average_rank"] = Score(float(rank), len(losses), ())
    return len(losses)


def _sources(cells: np.ndarray, contexts: np.ndarray | None) -> Sources:
    return Sources(torch.from_numpy(cells), contexts=None if contexts is None else torch.from_numpy(contexts))

"""The scores of a model of paired rows of endpoints, both ways, beside ridge regression and the training mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from bibridge.core.direction import Direction
from bibridge.evaluation import defaults
from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.conclusions import Question
from bibridge.evaluation.mmd import median_bandwidth, squared_mmd
from bibridge.evaluation.regression_scores import mean_correlation, r_squared, squared_errors, varying_columns
from bibridge.evaluation.results import Metric, Result
from bibridge.evaluation.ridge import Rows, tuned_ridge
from bibridge.evaluation.scatter_plots import Plane
from bibridge.evaluation.scorer import EndpointScorer, unless_impossible
from bibridge.evaluation.similarity import retrieval_ranks
from bibridge.runtime.errors import BibridgeError, require_count
from bibridge.runtime.limits import Limit, require_amount
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources, sample_targets

_SCORES: dict[str, tuple[str, Literal["higher", "lower"]]] = {
    "mse": ("MSE", "lower"),
    "r2": ("R^2", "higher"),
    "pearson": ("Mean Pearson r", "higher"),
    "mmd": ("MMD", "lower"),
    "top1": ("Partner is nearest", "higher"),
    "foscttm": ("FOSCTTM", "lower"),
}
_MEANINGS = {
    "mse": "The squared error of the samples' mean, on standardised columns.",
    "r2": "The share of the variance that the samples' mean explains. The average scores about 0.",
    "pearson": "The correlation of that mean with the truth, averaged over the columns.",
    "mmd": "How far single samples, as a set, lie from the real rows. It shows a lack of spread.",
    "top1": "How often the true partner is the row nearest to the samples' mean.",
    "foscttm": "The share of rows nearer to that mean than the true partner is. Chance is 0.5.",
}


@dataclass(frozen=True)
class RowScoreOptions:
    split: str
    samples: int = defaults.ROWS
    count: int = defaults.COUNT

    def __post_init__(self) -> None:
        require_count("samples", self.samples)
        require_amount(Limit.COUNT, "count", self.count)


@dataclass(frozen=True)
class PairedRows:
    """Each tuple is (x0, x1)."""

    name: str
    endpoints: tuple[np.ndarray, np.ndarray]
    """(rows, ...), as the model reads them."""
    widths: tuple[int, int]
    """How many of an endpoint's first numbers are not padding."""
    splits: np.ndarray
    sides: tuple[str, str]
    """What the user calls them."""


class RowScorer(EndpointScorer):
    resampled = "rows"

    def __init__(
        self, kind: str, data: PairedRows, options: RowScoreOptions, seed: int, notes: Iterable[str]
    ) -> None:
        self.kind, samples = kind, options.samples
        super().__init__(data.name, data.splits, options.split, options.count, seed)
        if (data.splits == "train").sum() < 2:
            raise BibridgeError(
                "The baselines need training rows, and nearly all of these are held out. Give the training rows too."
            )
        self.data, offered = data, np.flatnonzero(data.splits == self.split)
        self.rows = np.sort(np.random.default_rng(0).permutation(offered)[:samples])
        self.units, self.extent = len(self.rows), f"{len(self.rows):,} rows"
        self.metrics, self.questions, self.planes, self.bandwidths = [], [], {}, {}
        for direction in Direction:
            source, target = direction.order(*data.sides)
            train, true = (self._sides(rows, direction)[1] for rows in (data.splits == "train", self.rows))
            self.metrics += _metrics(direction, f"{str(direction).capitalize()}: {source} to {target}")
            given, made = (
                direction.order("the source", "the target") if source == target else (source, target)
            )
            asked = f"How well is {made} predicted from {given}?"
            self.questions += [
                Question(asked, f"{direction}_r2", "rows", "It explains {} of the variance"),
                Question(asked, f"{direction}_mse", "rows"),
            ]
            self.planes[str(direction)] = Plane(f"Real and generated {target}", train, true)
            self.bandwidths[str(direction)] = median_bandwidth(train)
        self.settings |= {"rows": len(self.rows), "samples": int(samples), "mmd_bandwidths": self.bandwidths}
        self.notes += [
            *notes,
            f"MMD is of one sample a row. The other scores are of the mean of {self.count} samples.",
        ]
        if len(self.rows) < len(offered):
            self.notes.append(f"The rows were drawn from {len(offered):,}. Raise --samples to score more.")

    def score_baselines(self) -> list[Result]:
        ridge = Result("ridge", {"method": "Ridge regression, on the same rows and scale as the model"})
        mean = Result("mean", {"method": "The mean of the training rows"})
        for direction in Direction:
            train, validation = (
                self._sides(self.data.splits == s, direction) for s in ("train", "validation")
            )
            fitted = tuned_ridge(train, validation)
            ridge.facts[f"{direction}_penalty"] = float(f"{fitted.penalty:.3g}")
            predicted = fitted.predict(self._sides(self.rows, direction)[0])
            constant = np.broadcast_to(train[1].mean(0, dtype=np.float64), predicted.shape)
            self._score(ridge, direction, predicted, predicted)
            self._score(mean, direction, constant, constant)
        return [ridge, mean]

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        for direction in Direction:
            sources = Sources(torch.from_numpy(direction.order(*self.data.endpoints)[0][self.rows]))
            means, singles = np.empty((2, *self._sides(self.rows, direction)[1].shape))
            with unless_impossible(result, _keys(direction)):
                for rows, targets in sample_targets(
                    sampling, sources, direction, self.count, stratified=True
                ):
                    made = targets.flatten(2)[..., : means.shape[1]].float().cpu().numpy()
                    means[rows], singles[rows] = made.mean(1), made[:, 0]
                self._score(result, direction, means, singles)

    def _score(self, result: Result, direction: Direction, means: np.ndarray, singles: np.ndarray) -> None:
        true, way, scores = self._sides(self.rows, direction)[1], str(direction), result.scores
        result.examples[way] = self.planes[way].place(singles)
        scores[f"{way}_mse"] = bootstrap(squared_errors(means, true))
        scores[f"{way}_mmd"] = squared_mmd(singles, true, self.bandwidths[way], self.rows)
        with unless_impossible(result, _keys(direction)):
            if not varying_columns(true).any():
                raise BibridgeError("The scored rows do not differ from each other. Hold more out.")
            ranks = retrieval_ranks(means, true)
            scores[f"{way}_r2"] = r_squared(means, true)
            scores[f"{way}_pearson"] = mean_correlation(means, true)
            scores[f"{way}_top1"] = bootstrap(ranks == 0)
            scores[f"{way}_foscttm"] = bootstrap(ranks / (len(ranks) - 1))

    def _sides(self, rows: np.ndarray, direction: Direction) -> Rows:
        """What is given and what is to be made, without the padding."""
        sides = zip(self.data.endpoints, self.data.widths, strict=True)
        return direction.order(*(side.reshape(len(side), -1)[rows, :width] for side, width in sides))


def _metrics(direction: Direction, group: str) -> list[Metric]:
    return [
        Metric(f"{direction}_{key}", label, better, group, 4 if key == "mmd" else 3, _MEANINGS[key])
        for key, (label, better) in _SCORES.items()
    ]


def _keys(direction: Direction) -> list[str]:
    return [f"{direction}_{key}" for key in _SCORES]

"""The scores of a model of two tables, both ways, beside ridge regression and the training mean."""

import numpy as np
import torch

from bibridge.core.direction import Direction
from bibridge.evaluation.agreement import mean_correlation, r_squared, squared_errors, varying_columns
from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.discrepancy import median_bandwidth, squared_mmd
from bibridge.evaluation.results import Metric, Result
from bibridge.evaluation.ridge import Rows, tuned_ridge
from bibridge.evaluation.similarity import retrieval_ranks
from bibridge.evaluation.vector_scorer import Plane, VectorScorer, finite, unless_impossible
from bibridge.modalities.table.codec import TableCodec
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling, require_count
from bibridge.sampling.targets import Sources, sample_targets
from bibridge.tasks.tables.table_data import TableData


class TableScorer(VectorScorer):
    kind, resampled = "tables", "rows"

    def __init__(self, data: TableData, split: str, samples: int, count: int, seed: int) -> None:
        super().__init__(data.splits, split, count, seed)
        require_count("samples", samples)
        if (data.splits == "train").sum() < 2:
            raise BibridgeError(
                "The baselines need training rows, and nearly all of these are held out. Give the training rows too."
            )
        self.data, offered = data, np.flatnonzero(data.splits == self.split)
        self.rows = np.sort(np.random.default_rng(0).permutation(offered)[:samples])
        self.units, self.extent = len(self.rows), f"{len(self.rows):,} rows"
        names = data.source_codec.slot or "source", data.target_codec.slot or "target"
        self.metrics, self.planes, self.bandwidths = [], {}, {}
        for direction in Direction:
            source, target = direction.order(*names)
            train, true = (self._sides(rows, direction)[1] for rows in (data.splits == "train", self.rows))
            self.metrics += _metrics(direction, f"{str(direction).capitalize()}: {source} to {target}")
            self.planes[str(direction)] = Plane(f"Real and generated {target}", train, true)
            self.bandwidths[str(direction)] = median_bandwidth(train)
        self.settings |= {"rows": len(self.rows), "samples": int(samples), "mmd_bandwidths": self.bandwidths}
        self.notes += [
            *map(_scale_in_words, names, (data.source_codec, data.target_codec)),
            f"MMD is of one sample a row. The other scores are of the mean of {self.count} samples. FOSCTTM is the "
            "share of the other rows that are nearer to it than the true partner is; chance is 0.5.",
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

    def _score_samples(self, result: Result, sampling: Sampling) -> None:
        for direction in Direction:
            sources = Sources(torch.from_numpy(direction.order(self.data.x0, self.data.x1)[0][self.rows]))
            means, singles = np.empty((2, *self._sides(self.rows, direction)[1].shape))
            with unless_impossible(result, _keys(direction)):
                for rows, targets in sample_targets(
                    sampling, sources, direction, self.count, stratified=True
                ):
                    made = finite(targets[..., : means.shape[1]].float().cpu().numpy())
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
        data = self.data
        return direction.order(
            data.x0[rows, : data.source_codec.width], data.x1[rows, : data.target_codec.width]
        )


def _metrics(direction: Direction, group: str) -> list[Metric]:
    return [
        Metric(f"{direction}_mse", "MSE", "lower", group),
        Metric(f"{direction}_r2", "R^2", "higher", group),
        Metric(f"{direction}_pearson", "Mean Pearson r", "higher", group),
        Metric(f"{direction}_mmd", "MMD", "lower", group, 4),
        Metric(f"{direction}_top1", "Partner is nearest", "higher", group),
        Metric(f"{direction}_foscttm", "FOSCTTM", "lower", group),
    ]


def _keys(direction: Direction) -> list[str]:
    return [metric.key for metric in _metrics(direction, "")]


def _scale_in_words(name: str, codec: TableCodec) -> str:
    columns = f"{codec.column_count:,} columns"
    scale = (
        f"its {columns}, standardised"
        if codec.projection.axes is None
        else f"{codec.width} principal components, which stand for its {columns}"
    )
    logged = f", after log1p of {codec.logged.sum():,} of the columns" if codec.logged.any() else ""
    return f"The scale of {name}: {scale}{logged}."

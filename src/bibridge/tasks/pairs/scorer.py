"""The scores of `Pairs`: those of their endpoints, and a plug-in's own of the items themselves."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from bibridge.core.direction import Direction
from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.conclusions import Question
from bibridge.evaluation.results import Metric, Result
from bibridge.evaluation.row_scorer import PairedRows, RowScoreOptions, RowScorer
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources, sample_targets
from bibridge.tasks.pairs.pairs import Pairs, take

ItemScores = Callable[[list[Any], Any, bool], Mapping[str, Any]]
_OWN = "own"


class PairScorer(RowScorer):
    def __init__(
        self, pairs: Pairs, rows: PairedRows, options: RowScoreOptions, seed: int, item_scores: ItemScores
    ) -> None:
        super().__init__(
            "pairs", rows, options, seed, ["Distances are between endpoints, as the codecs make them."]
        )
        self._pairs, self._item_scores = pairs, item_scores

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        super().score_samples(result, sampling)
        for direction in sampling.model.predictor.directions:
            sources = Sources(torch.from_numpy(direction.order(*self.data.endpoints)[0][self.rows]))
            codec = direction.order(*sampling.model.codecs)[1]
            made = [
                item
                for _, ends in sample_targets(sampling, sources, direction, 1)
                for item in codec.decode(ends[:, 0])
            ]
            true = take(direction.order(self._pairs.source, self._pairs.target)[1], self.rows)
            for label, values in self._item_scores(made, true, direction is Direction.REVERSE).items():
                if np.shape(values) != (len(made),):
                    raise BibridgeError(
                        f"The score {label!r} has shape {np.shape(values)}, but it needs one number for each of the "
                        f"{len(made):,} rows."
                    )
                result.scores[f"{direction}_{_OWN}_{label}"] = bootstrap(np.asarray(values))

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        """The plug-in's metrics are known only from the scores, which may have come from a comparison's cache."""
        groups = {metric.key.partition("_")[0]: metric.group for metric in self.metrics}
        known, own = {metric.key for metric in self.metrics}, []
        for key in dict.fromkeys(key for result in models for key in result.scores if key not in known):
            direction, _, label = key.split("_", 2)
            own.append(
                Metric(
                    key, label, "higher", groups[direction], meaning="The plug-in's own score of the items."
                )
            )
        self.metrics = [*own, *self.metrics]
        asked = [Question(f"{metric.group}: {metric.label}?", metric.key, "rows") for metric in own]
        self.questions = [*asked, *self.questions]
        return super().describe(models, results)

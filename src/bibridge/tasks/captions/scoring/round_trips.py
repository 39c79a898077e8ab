"""Fidelity and diversity of variations, by strength (section 6.2, appendix J.2)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.parallel import Columns, map_chunks, slices
from bibridge.evaluation.results import Result
from bibridge.evaluation.similarity import cosine, mutual_cosine
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.scoring.metrics import ROUND_TRIP_MEASURES, round_trip_key
from bibridge.tasks.captions.scoring.options import CaptionScoreOptions
from bibridge.tasks.captions.scoring.rows import ROWS_PER_CHUNK


@dataclass(frozen=True)
class Side:
    """Where a round trip starts and ends."""

    name: str
    away: Direction
    endpoints: Callable[[slice], Tensor]
    decode: Callable[[Tensor], Any]
    embed: Callable[[Any], np.ndarray]
    show: Callable[[Any], str]
    source_features: np.ndarray


def score_round_trips(
    result: Result, side: Side, sampling: Sampling, settings: CaptionScoreOptions, processes: Processes
) -> None:
    """Variation v of source i draws its noise from (seed, i * variations + v), at every strength."""
    count = settings.variations

    def vary(rows: slice, strength: float) -> tuple[np.ndarray, str]:
        """The features of the variations as (sources, count, width), and the first one to show."""
        # Going nowhere gives equal variations, so one is enough.
        copies = count if strength else 1
        sources = side.endpoints(rows).repeat_interleave(copies, 0)
        features, shown = [], ""
        for batch in sampling.batches(len(sources)):
            first_row = rows.start * count + batch.start
            items = side.decode(sampling.round_trip(sources[batch], side.away, strength, first_row))
            features.append(side.embed(items))
            shown = side.show(items[0]) if first_row == 0 else shown
        by_source = np.concatenate(features).reshape(rows.stop - rows.start, copies, -1)
        return by_source.repeat(count // copies, 1), shown

    def reduce(rows: slice) -> Columns:
        trips = [vary(rows, strength) for strength in settings.strengths]
        sources = side.source_features[rows, None]
        return {
            "fidelity": np.stack([cosine(features, sources).mean(1) for features, _ in trips], 1),
            "similarity": np.stack([mutual_cosine(features) for features, _ in trips], 1),
            "shown": np.array([[shown for _, shown in trips]], object),
        }

    chunks = slices(len(side.source_features), max(1, ROWS_PER_CHUNK // count))
    made = map_chunks(processes, reduce, chunks, f"Round trips from {side.name}")
    result.examples[f"{side.name}_variations"] = made["shown"][0].tolist()
    for measure in ROUND_TRIP_MEASURES:
        for strength, by_source in zip(settings.strengths, made[measure].T, strict=True):
            result.scores[round_trip_key(side.name, measure, strength)] = bootstrap(by_source)

"""Fidelity and diversity of variations, by strength (section 6.2, appendix J.2)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.parallel import Columns, map_chunks, slices
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.score_plots import curve_panel
from bibridge.evaluation.similarity import cosine, mutual_cosine
from bibridge.modalities.picture.inline import picture_uri
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.scoring.metrics import ROUND_TRIP_MEASURES, SIDES, round_trip_key
from bibridge.tasks.captions.scoring.panel import Panel
from bibridge.tasks.captions.scoring.references import References
from bibridge.tasks.captions.scoring.rows import ROWS_PER_CHUNK
from bibridge.tasks.captions.sides import text_and_image


def score_round_trips(
    result: Result,
    side: str,
    endpoints: Callable[[slice], Tensor],
    sampling: Sampling,
    data: References,
    panel: Panel,
) -> None:
    """Variation v of source i draws its noise from (seed, i * variations + v), at every strength."""
    count, strengths = data.options.variations, data.options.strengths
    (text, image), is_image = text_and_image(sampling.model.codecs), side == "image"
    away, decode = (Direction.REVERSE, image.decode_squares) if is_image else (Direction.FORWARD, text.decode)
    decode(sampling.round_trip(endpoints(slice(0, 1)), away, 0))  # A model that cannot do this says why.
    keys = [round_trip_key(side, measure, each) for measure in ROUND_TRIP_MEASURES for each in strengths]
    if not (judge := panel.judge_for("dino" if is_image else "text", result, keys)):
        return
    embed, show = (judge.images, picture_uri) if is_image else (judge.texts, str)
    sources = min(data.options.sources, len(data))
    originals = data.columns["dino"] if is_image else embed(data.prompts[:sources])

    def vary(rows: slice, strength: float) -> tuple[np.ndarray, str]:
        """The features of the variations as (sources, count, width), and the first one to show."""
        # Going nowhere gives equal variations, so one is enough.
        copies = count if strength else 1
        starts = endpoints(rows).repeat_interleave(copies, 0)
        features, shown = [], ""
        for batch in sampling.batches(len(starts)):
            first_row = rows.start * count + batch.start
            items: Any = decode(sampling.round_trip(starts[batch], away, strength, first_row))
            features.append(embed(items))
            shown = show(items[0]) if first_row == 0 else shown
        by_source = np.concatenate(features).reshape(rows.stop - rows.start, copies, -1)
        return by_source.repeat(count // copies, 1), shown

    def reduce(rows: slice) -> Columns:
        features, shown = zip(*(vary(rows, strength) for strength in strengths), strict=True)
        return {
            "fidelity": np.stack([cosine(each, originals[rows, None]).mean(1) for each in features], 1),
            "similarity": np.stack([mutual_cosine(each) for each in features], 1),
            "shown": np.array([shown], object),
        }

    chunks = slices(sources, max(1, ROWS_PER_CHUNK // count))
    made = map_chunks(panel.processes, reduce, chunks, f"Round trips from {side}")
    by_key = (column for measure in ROUND_TRIP_MEASURES for column in made[measure].T)
    result.scores |= dict(zip(keys, map(bootstrap, by_key), strict=True))
    result.examples[f"{side}_variations"] = made["shown"][0].tolist()
    facts = {"sources": sources, "sampler": sampling.sampler, "steps": sampling.steps}
    result.facts |= {f"round_trip_{name}": fact for name, fact in facts.items()}


def round_trip_curves(report: Report) -> list[bytes]:
    """The paper's Figure 3."""
    scored = {key for result in report["results"] for key in result["scores"]}
    strengths = report["settings"]["strengths"]
    return [
        curve_panel(report, f"From {side}: {label}", {s: round_trip_key(side, measure, s) for s in strengths})
        for side in SIDES
        for measure, label in ROUND_TRIP_MEASURES.items()
        if round_trip_key(side, measure, 0) in scored
    ]

"""The whole job of evaluating: from a model, or another model's samples, to a report."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bibridge.evaluation.results import Report
from bibridge.model.hub import STARTER
from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.processes import Processes
from bibridge.tasks.captions.scoring.evaluating import evaluate_images
from bibridge.tasks.captions.scoring.panel import JudgeChoices
from bibridge.workflows.data_kinds import KIND_OF_MODALITY, DataKind
from bibridge.workflows.flags import flags_for
from bibridge.workflows.jobs import Evaluation
from bibridge.workflows.vector_scores.evaluating import evaluate_cells, evaluate_tables

_WORK: dict[DataKind, Callable[..., Report]] = {
    "images": evaluate_images,
    "cells": evaluate_cells,
    "tables": evaluate_tables,
}


def evaluate(
    data: Any = None,
    *,
    model: str | Path | Pipeline | None = None,
    out: str | Path | None = None,
    split: str = "test",
    samples: int | None = None,
    gallery: int | None = None,
    reference: str | None = None,
    judge: JudgeChoices = (),
    dino_size: int | None = None,
    sources: int | None = None,
    variations: int | None = None,
    strength: float | Iterable[float] = (),
    path_steps: int | None = None,
    images: str | Path | None = None,
    captions: str | Path | None = None,
    image_size: int | None = None,
    export: str | Path | None = None,
    seed: int = 0,
    sampler: str | None = None,
    steps: int | None = None,
    guidance: float | Iterable[float] = (),
    device: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
    time_key: str | None = None,
    from_time: str | float | None = None,
    to_time: str | float | None = None,
    clone_key: str | None = None,
    label_key: str | None = None,
    rep: str | None = None,
    source: Any = None,
    target: Any = None,
    protocol: str | None = None,
    count: int | None = None,
) -> Report:
    """Score a model on the held-out part of `data`, and return the report, which `out` gets with a page.

    The model says whether `data` is captioned images, cells or tables, and keywords for another kind are
    refused. Several values of `guidance` are swept. `images` (a folder) and `captions` (a table) are another
    model's samples, scored in place of ours; `export` only writes the rows to make them for.
    See docs/evaluation.md.
    """
    if model is None and images is None and captions is None and export is None:
        model = STARTER
    processes = Processes(device)
    bridge = None if model is None else as_model(model, processes.device)
    kind: DataKind = "images" if bridge is None else KIND_OF_MODALITY[bridge.x0.modality]
    flags = flags_for(
        kind,
        _WORK[kind],
        samples=samples,
        gallery=gallery,
        reference=reference,
        judge=judge,
        dino_size=dino_size,
        sources=sources,
        variations=variations,
        strength=strength,
        path_steps=path_steps,
        protocol=protocol,
        count=count,
        images=images,
        captions=captions,
        image_size=image_size,
        export=export,
        image_column=image_column,
        text_column=text_column,
        image_root=image_root,
        time_key=time_key,
        from_time=from_time,
        to_time=to_time,
        clone_key=clone_key,
        label_key=label_key,
        rep=rep,
        source=source,
        target=target,
    )
    job = Evaluation(
        data=data,
        model=bridge,
        model_name="a pipeline in memory" if isinstance(model, Pipeline) else str(model),
        out=None if out is None else Path(out).expanduser(),
        split=split,
        choices={"seed": seed, "sampler": sampler, "steps": steps},
        guidances=list(dict.fromkeys(guidance)) if isinstance(guidance, Iterable) else [guidance],
        processes=processes,
    )
    return _WORK[kind](job, **flags)

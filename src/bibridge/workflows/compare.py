"""The whole job of comparing: BIT and its baselines, trained alike and scored alike."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from bibridge.config.presets import Overrides, own_settings
from bibridge.evaluation.results import Report
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.processes import Processes
from bibridge.tasks.captions.scoring.comparing import compare_images
from bibridge.tasks.captions.scoring.panel import JudgeChoices
from bibridge.tasks.methods import overrules_sharing
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.data_kinds import DataKind, default_preset, kind_of
from bibridge.workflows.flags import cell_flags, flags_for, given_flags, refuse_flags, with_flags, with_tables
from bibridge.workflows.jobs import Comparison
from bibridge.workflows.vector_scores.comparing import compare_cells, compare_tables

_WORK: dict[DataKind, Callable[..., Report | None]] = {
    "images": compare_images,
    "cells": compare_cells,
    "tables": compare_tables,
}


def compare(
    data: Any = None,
    out: str | Path | None = None,
    *,
    recipe: str | Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    set: Overrides = (),
    method: str | Sequence[str] = (),
    train_only: bool = False,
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
    sampler: str | None = None,
    sampling_steps: int | None = None,
    guidance: float | None = None,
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
) -> Report | None:
    """Train each method into `out`/<method> on the same budget, score them, and write and return the report.

    `data` is whatever `train` takes but a store, and keywords for another kind of data are refused. The same
    call again resumes. `train_only` stops before scoring, and returns None. `sampler` and `guidance` apply
    to the bridges, since the other methods have no choice. See docs/evaluation.md.
    """
    if out is None:
        raise BibridgeError("Give `out`, the folder for the models and the report.")
    data, tables = with_tables(data, source, target)
    columns = given_flags(image_column=image_column, text_column=text_column, image_root=image_root)
    cells = given_flags(**cell_flags(time_key, from_time, to_time, clone_key, label_key, rep))
    budget = {"steps": steps, "minutes": minutes, "seed": seed}
    overrides = with_flags(set, train=budget, data=columns, cells=cells, tables=tables)
    kind = kind_of(data, recipe, overrides)
    refuse_flags(kind, [*({} if kind == "images" else columns), *({} if kind == "cells" else cells)])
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
    )
    folder = ComparisonFolder(Path(out).expanduser(), Processes(device))
    preset = folder.header().get("preset") or default_preset(kind, folder.processes.device)
    if begun := [run for run in folder.begun_runs if not overrules_sharing(run.root.name)]:
        # A method that joins later must be trained like those that are there.
        named = [method] if isinstance(method, str) else method
        example = next((run for run in begun if run.root.name in named), begun[0])
        overrides |= example.earlier_defaults(own_settings(recipe or preset, overrides))
    job = Comparison(
        data=data,
        kind=kind,
        folder=folder,
        preset=preset,
        recipe_name=recipe or preset,
        overrides=overrides,
        methods=method,
        train_only=train_only,
        split=split,
        choices={"sampler": sampler, "steps": sampling_steps, "guidance": guidance},
        device=device,
    )
    # A wrong sampling flag is found now, and not after the training.
    job.recipe(with_flags({"transport.kind": "bridge"}, sampling=job.choices))
    return _WORK[kind](job, **flags)

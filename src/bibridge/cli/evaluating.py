"""The commands that score models."""

import json as json_format
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Option

from bibridge.cli import options
from bibridge.cli.printing import show
from bibridge.evaluation import defaults as vector_defaults
from bibridge.runtime.signatures import with_shared_keywords
from bibridge.tasks.captions.scoring import defaults

Split = Annotated[str, Option(help="test (or else validation), validation, train or, for images, all.")]


class ScoringFlags(options.DataFlags, total=False):
    samples: Annotated[
        int | None,
        Option(
            help="Score at most this many images, or rows of tables.",
            show_default=f"{defaults.SAMPLES} images or {vector_defaults.ROWS} rows",
        ),
    ]
    gallery: Annotated[
        int | None,
        Option(
            help="Pixel retrieval searches this many of the data's images.",
            show_default=str(defaults.GALLERY),
        ),
    ]
    reference: Annotated[
        str | None,
        Option(
            help="originals, or the image codec's reconstructions as in the paper.", show_default="originals"
        ),
    ]
    judge: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=MODEL",
            help="The model for fid, clip, perplexity, dino or text; or none; or all=none. Repeatable.",
        ),
    ]
    dino_size: Annotated[
        int | None,
        Option(help="The DINOv2 judge sees images at this size.", show_default=str(defaults.DINO_SIZE)),
    ]
    sources: Annotated[
        int | None,
        Option(help="Images to make round trips from; 0 for none.", show_default=str(defaults.SOURCES)),
    ]
    variations: Annotated[
        int | None, Option(help="Round trips from each of them.", show_default=str(defaults.VARIATIONS))
    ]
    strength: Annotated[
        list[float] | None,
        Option(
            help="How far a round trip goes. Repeatable.",
            show_default=", ".join(map(str, defaults.STRENGTHS)),
        ),
    ]
    path_steps: Annotated[
        int | None, Option(help="Steps of a round trip's leg at strength 1.", show_default="the model's own")
    ]
    protocol: Annotated[
        str | None,
        Option(help="Cells: clean, or paper to score only 512 pairs, as Table 3 does.", show_default="clean"),
    ]
    leave_out: Annotated[
        str | None,
        Option(help="Cells: an inner time to predict without having seen it. This may train a model."),
    ]
    count: Annotated[
        int | None,
        Option(
            help="Cells and tables: the samples behind each fate probability or mean.",
            show_default=str(vector_defaults.COUNT),
        ),
    ]


@with_shared_keywords
def evaluate(
    data: options.Data = None,
    model: options.ModelUnlessSamples = None,
    out: Annotated[Path | None, Option(help="A folder for the report, as JSON and as a page.")] = None,
    json: options.Json = False,
    split: Split = "test",
    images: Annotated[Path | None, Option(help="Score this folder of another model's images.")] = None,
    captions: Annotated[Path | None, Option(help="Score this table of name and caption.")] = None,
    image_size: Annotated[
        int | None, Option(help="Of scored or exported images.", show_default="the model's own, or 256")
    ] = None,
    export: Annotated[
        Path | None, Option(help="Only write the rows' names, prompts and images here, for other models.")
    ] = None,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: Annotated[
        list[float] | None, Option(help="Repeat it to sweep.", show_default="the model's own")
    ] = None,
    device: options.Device = None,
    **flags: Unpack[ScoringFlags],
) -> None:
    """Score a model, or another model's samples, on held-out pairs."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.evaluate import evaluate

    report = evaluate(**arguments)
    _show(report, json, export)


@with_shared_keywords
def compare(
    out: Annotated[Path, Option(help="The folder for the models and the report, or to resume.")],
    data: options.Data = None,
    recipe: options.Recipe = None,
    steps: options.TrainingSteps = None,
    minutes: Annotated[float | None, Option(help="Train each method for this long.")] = None,
    seed: options.TrainingSeed = None,
    set: options.Set = None,
    method: Annotated[
        list[str] | None,
        Option(
            help="bit, noise-to-data, flow or regression. Images add noisy-flow, and bit-repa or bit-no-repa; "
            "cells add bit-uniform-shared, bit-uniform-separate and bit-cosine-shared. Repeatable.",
            show_default="all but the REPA ablation",
        ),
    ] = None,
    train_only: Annotated[bool, Option("--train-only", help="Stop before scoring.")] = False,
    json: options.Json = False,
    split: Split = "test",
    sampler: options.Sampler = None,
    sampling_steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
    task: options.Task = None,
    **flags: Unpack[ScoringFlags],
) -> None:
    """Train BIT and its baselines on equal budgets, and score them. Run it again to resume."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.compare import compare

    report = compare(**arguments)
    _show(report or {"out": str(out)}, json, out if train_only else None)


def _show(report: dict[str, Any], json: bool, folder: Path | None) -> None:
    """A job that scored nothing shows its `folder`."""
    from bibridge.evaluation.score_tables import report_text

    show(json_format.dumps(report, indent=2) if json else folder or report_text(report))

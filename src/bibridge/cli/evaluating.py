"""The commands that score models."""

import json as json_format
from pathlib import Path
from typing import Annotated, Any, Unpack

import bibridge
from bibridge import keywords
from bibridge.cli.options import MODEL_HELP, Data, Json
from bibridge.cli.printing import show
from bibridge.model.hub import STARTER
from bibridge.runtime.signatures import Help

_METHODS = (
    "bit, noise-to-data, flow or regression. Images add noisy-flow, and bit-repa or bit-no-repa; "
    "cells add bit-uniform-shared, bit-uniform-separate and bit-cosine-shared. Repeatable."
)


def evaluate(
    data: Data = None,
    *,
    model: Annotated[str | None, Help(MODEL_HELP, STARTER)] = None,
    out: Annotated[Path | None, Help("A folder for the report, as JSON and as a page.")] = None,
    json: Json = False,
    **flags: Unpack[keywords.EvaluateKeywords],
) -> None:
    """Score a model, or another model's samples, on held-out pairs."""
    _show(bibridge.evaluate(data, model=model, out=out, **flags), json, flags.get("export"))


def compare(
    data: Data = None,
    *,
    out: Annotated[Path, Help("The folder for the models and the report, or to resume.")],
    method: Annotated[list[str] | None, Help(_METHODS, "all but the REPA ablation")] = None,
    train_only: Annotated[bool, Help("Stop before scoring.")] = False,
    json: Json = False,
    **flags: Unpack[keywords.CompareKeywords],
) -> None:
    """Train BIT and its baselines on equal budgets, and score them. Run it again to resume."""
    report = bibridge.compare(data, out, method=method or (), train_only=train_only, **flags)
    _show(report or {"out": str(out)}, json, out if train_only else None)


def _show(report: dict[str, Any], json: bool, folder: Path | str | None) -> None:
    """A job that scored nothing shows its `folder`."""
    from bibridge.evaluation.score_tables import report_text

    show(json_format.dumps(report, indent=2) if json else folder or report_text(report))

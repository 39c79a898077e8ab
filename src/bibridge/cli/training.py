"""The commands that make models."""

from pathlib import Path
from typing import Annotated, Unpack

import bibridge
from bibridge import keywords
from bibridge.cli.options import Data
from bibridge.cli.printing import show
from bibridge.runtime.signatures import Help

ModelOut = Annotated[Path, Help("The model folder to write, or to resume.")]


def demo(
    *,
    out: Annotated[Path, Help("The folder for the page.")] = Path("bibridge-demo"),
    minutes: Annotated[
        float | None, Help("Train a model from nothing for this long, in place of the built-in one.")
    ] = None,
    device: keywords.Device = None,
) -> None:
    """Write a page of drawing, captioning, varying and editing with the built-in models."""
    from bibridge.workflows.demo import run_demo

    show(run_demo(out, minutes, device))


def train(
    data: Data = None,
    *,
    out: ModelOut,
    from_model: Annotated[
        str | None, Help("Fine-tune this model: a folder, a hub id or emoji.", value="MODEL", flag="--from")
    ] = None,
    **flags: Unpack[keywords.TrainKeywords],
) -> None:
    """Train a bridge on pairs. Run it again to resume."""
    bibridge.train(data, out, from_model=from_model, **flags)
    show(out)


def distill(
    data: Data = None,
    *,
    out: ModelOut,
    model: Annotated[str | None, Help("The model to distil: a folder, a hub id or emoji.")] = None,
    **flags: Unpack[keywords.DistillKeywords],
) -> None:
    """Make a copy of a model that samples in 1, 2 or 4 steps. Run it again to resume."""
    bibridge.distill(data, model=model, out=out, **flags)
    show(out)


def import_(
    checkpoints: Annotated[
        list[str],
        Help("One file, or a forward and a reverse one; or hf://owner/repo/path.", value="CHECKPOINT.pt..."),
    ],
    *,
    out: Annotated[Path, Help("The model folder to write.")],
    **flags: Unpack[keywords.ImportKeywords],
) -> None:
    """Turn the authors' checkpoints into a model folder."""
    bibridge.import_checkpoints(checkpoints, out, **flags)
    show(out)

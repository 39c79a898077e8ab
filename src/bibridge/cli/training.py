"""The commands that make models."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from bibridge.cli import options
from bibridge.cli.printing import show
from bibridge.runtime.signatures import with_shared_keywords

_CheckpointEvery = Annotated[int | None, Option(help="Steps between saves.", show_default="every minute")]


def demo(
    out: Annotated[Path, Option(help="The folder for the page.")] = Path("bibridge-demo"),
    minutes: Annotated[
        float | None, Option(help="Train a model from nothing for this long, in place of the built-in one.")
    ] = None,
    device: options.Device = None,
) -> None:
    """Write a page of drawing, captioning, varying and editing with the built-in models."""
    from bibridge.workflows.demo import run_demo

    show(run_demo(out, minutes, device))


@with_shared_keywords
def train(
    out: Annotated[Path, Option(help="The model folder to write, or to resume.")],
    data: options.Data = None,
    from_model: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Fine-tune this model: a folder, a hub id or emoji."),
    ] = None,
    recipe: options.Recipe = None,
    steps: options.TrainingSteps = None,
    minutes: options.Minutes = None,
    seed: options.TrainingSeed = None,
    checkpoint_every: _CheckpointEvery = None,
    set: options.Set = None,
    device: options.Device = None,
    task: options.Task = None,
    **flags: Unpack[options.DataFlags],
) -> None:
    """Train a bridge on pairs. Run it again to resume."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.train import train

    train(**arguments)
    show(out)


@with_shared_keywords
def distill(
    out: Annotated[Path, Option(help="The model folder to write, or to resume.")],
    data: options.Data = None,
    model: Annotated[str | None, Option(help="The model to distil: a folder, a hub id or emoji.")] = None,
    steps: options.TrainingSteps = None,
    minutes: options.Minutes = None,
    seed: options.TrainingSeed = None,
    checkpoint_every: _CheckpointEvery = None,
    set: options.Set = None,
    device: options.Device = None,
    task: options.Task = None,
    **flags: Unpack[options.DataFlags],
) -> None:
    """Make a copy of a model that samples in 1, 2 or 4 steps. Run it again to resume."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.distill import distill

    distill(**arguments)
    show(out)


def import_(
    checkpoints: Annotated[
        list[str],
        Argument(
            metavar="CHECKPOINT.pt...",
            help="One file, or a forward and a reverse one; or hf://owner/repo/path.",
        ),
    ],
    out: Annotated[Path, Option(help="The model folder to write.")],
    table: Annotated[str | None, Option(help="The authors' token_vocab_table.npy.")] = None,
    rebuild_table: Annotated[
        bool, Option("--rebuild-table", help="Compute the table from --text-model.")
    ] = False,
    text_model: Annotated[str | None, Option(help="For the tokenizer.", show_default="the paper's")] = None,
    vae: Annotated[str | None, Option(help="The image autoencoder.", show_default="the paper's")] = None,
    heads: Annotated[int | None, Option(help="Attention heads, for a size that is not the authors'.")] = None,
    device: options.Device = None,
) -> None:
    """Turn the authors' checkpoints into a model folder."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.import_checkpoints import import_checkpoints

    import_checkpoints(**arguments)
    show(out)

"""The commands that score models."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bibridge.cli import options


def compare(
    data: options.Data,
    out: Annotated[Path, Option(help="The folder for the models and the report, or to resume.")],
    recipe: options.Recipe = None,
    steps: options.TrainingSteps = None,
    minutes: options.Minutes = None,
    seed: options.TrainingSeed = None,
    set: options.Set = None,
    method: Annotated[list[str] | None, Option(help="A method. Repeatable.")] = None,
    train_only: Annotated[bool, Option("--train-only", help="Stop before scoring.")] = False,
    device: options.Device = None,
    image_column: options.ImageColumn = None,
    text_column: options.TextColumn = None,
    image_root: options.ImageRoot = None,
) -> None:
    """Train BIT and its baselines on equal budgets, and score them. Run it again to resume."""
    from bibridge.workflows.compare import compare

    compare(
        data,
        out,
        recipe=recipe,
        steps=steps,
        minutes=minutes,
        seed=seed,
        set=set or (),
        method=method or (),
        train_only=train_only,
        device=device,
        image_column=image_column,
        text_column=text_column,
        image_root=image_root,
    )
    print(out)

"""Flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from typer import Argument, Option

from bibridge.model.hub import PORTRAITS, STARTER

if TYPE_CHECKING:
    from bibridge.pipeline.pipeline import Pipeline

_OF_MODEL = "the model's own"

Data = Annotated[
    str | None,
    Argument(
        metavar="DATA",
        help="Captioned images, emoji, cells (.h5ad, larry), or a file of two tables or of paired pictures.",
    ),
]
Device = Annotated[str | None, Option(help="cpu, cuda or mps.", show_default="the best present")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an --out file that exists.")]

_MODEL_HELP = f"A model folder, a hub id, or a built-in model: {STARTER} or {PORTRAITS}."
Model = Annotated[str, Option(help=_MODEL_HELP)]
ModelUnlessSamples = Annotated[str | None, Option("--model", help=_MODEL_HELP, show_default=STARTER)]
Seed = Annotated[int, Option(help="The same seed gives the same results.")]
Sampler = Annotated[
    str | None, Option(help="euler, bridge, multistep or probability-flow.", show_default=_OF_MODEL)
]
Steps = Annotated[
    int | None, Option(help="Network evaluations; a guided pair is one.", show_default=_OF_MODEL)
]
Guidance = Annotated[
    float | None, Option(help="How much harder to follow the source.", show_default=_OF_MODEL)
]

Recipe = Annotated[
    str | None, Option(help="A preset or a TOML file.", show_default="suits the data and machine")
]
TrainingSteps = Annotated[int | None, Option("--steps", help="Train for this many steps.")]
Minutes = Annotated[float | None, Option(help="Train for this long.")]
TrainingSeed = Annotated[int | None, Option("--seed", help="Seeds the weights, the order and the noise.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Encoding = Annotated[
    str | None, Option(help="Of text files that are not Unicode, such as cp1250.", show_default="guessed")
]

IdColumn = Annotated[
    str | None, Option(help="Tables: the column or columns that name the rows.", show_default="found")
]
Decimal = Annotated[
    str | None, Option(help="Tables: point or comma, for numbers such as 1,234.", show_default="found")
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header", help="Tables: whether the first row names the columns.", show_default="found"
    ),
]


Task = Annotated[
    str | None,
    Option(
        help="captions, pictures, cells, tables, or a plug-in's.", show_default="the one that recognises DATA"
    ),
]


class CaptionFlags(TypedDict, total=False):
    image_column: Annotated[str | None, Option(help="The column of images, if its name is unusual.")]
    text_column: Annotated[str | None, Option(help="The column of captions, if its name is unusual.")]
    image_root: Annotated[Path | None, Option(help="The folder of the images, if not near their table.")]
    encoding: Encoding


class DataFlags(CaptionFlags, total=False):
    """With the names of `workflows/keywords.py`."""

    source: Annotated[
        str | None, Option(help="Tables: a slot of DATA, or a file. Pictures: a column of DATA, or a folder.")
    ]
    target: Annotated[str | None, Option(help="The other slot, file, column or folder.")]
    side_by_side: Annotated[
        bool | None,
        Option("--side-by-side", help="Pictures: each file has the source left and the target right."),
    ]
    pages: Annotated[
        str | None,
        Option(help="Pictures: what a TIFF's pages are where it does not say, channels or slices."),
    ]
    id_column: IdColumn
    decimal: Decimal
    header: Header
    time_key: Annotated[str | None, Option(help="Cells: the obs column of times.")]
    from_time: Annotated[
        str | None, Option(help="Cells: the time of the progenitors.", show_default="the first")
    ]
    to_time: Annotated[
        str | None, Option(help="Cells: the time of the descendants.", show_default="the last")
    ]
    times: Annotated[
        str | None, Option(help="Cells: all, or a list such as 2,4,6, for one model of many times.")
    ]
    clone_key: Annotated[str | None, Option(help="Cells: the obs column or obsm matrix of clones.")]
    within: Annotated[str | None, Option(help="Cells: an obs column. Only cells of one group are paired.")]
    growth: Annotated[
        str | None, Option(help="Cells: an obs column of growth rates, or clones for their sizes.")
    ]
    label_key: Annotated[str | None, Option(help="Cells: the obs column of cell types.")]
    rep: Annotated[str | None, Option(help="Cells: an obsm embedding to use in place of the genes.")]
    condition_key: Annotated[
        str | None, Option(help="Cells: the obs column of drugs, stimuli or knock-outs.")
    ]
    control: Annotated[str | None, Option(help="Cells: its value for the controls.", show_default="found")]
    condition_features: Annotated[
        Path | None, Option(help="Cells: a table with a row of numbers for each condition.")
    ]


def as_keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()`, for the function of the same name. A flag that was left out keeps its default there."""
    every = arguments | arguments.get("flags", {})
    return {
        name: value for name, value in every.items() if value is not None and name not in ("flags", "json")
    }


def open_pipeline(model: str, device: str | None) -> "Pipeline":
    from bibridge.pipeline.pipeline import Pipeline

    return Pipeline.from_pretrained(model, device=device)

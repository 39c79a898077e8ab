"""The commands that use a model of cells or of tables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bibridge.cli import options
from bibridge.cli.printing import show

Reverse = Annotated[
    bool, Option("--reverse", help="From the target back to the source: late cells to early.")
]
FromTime = Annotated[str | None, Option(help="Cells: the time to start from.", show_default="the first")]
ToTime = Annotated[
    str | None, Option(help="Cells: the time to reach, observed or not.", show_default="the last")
]
To = Annotated[str | None, Option(help="Cells of a screen: the condition.")]
Expression = Annotated[str, Option(help="What the cells' genes hold: auto, counts or logged.")]
Layer = Annotated[str | None, Option(help="Where the cells' genes are.", show_default="as in training")]


def translate(
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A table, a file with the model's slot or cells, a picture or a folder of them.",
        ),
    ],
    out: Annotated[
        Path,
        Option(help="A .csv, .tsv, .parquet, .h5ad, .npy or .npz file. For pictures, a folder or a file."),
    ],
    reverse: Reverse = False,
    count: Annotated[int, Option(help="Samples for each row or picture.")] = 1,
    from_time: FromTime = None,
    to_time: ToTime = None,
    to: To = None,
    counts: Annotated[
        bool, Option("--counts", help="Cells: give counts in place of their logarithms.")
    ] = False,
    smooth: Annotated[
        bool | None,
        Option(
            "--smooth/--noisy",
            help="Cells: leave out a measured cell's noise, or add it.",
            show_default="noisy",
        ),
    ] = None,
    expression: Expression = "auto",
    layer: Layer = None,
    encoding: options.Encoding = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    interval: Annotated[
        float | None,
        Option(help="Pictures: write the mean, and an interval that holds this share, such as 0.9."),
    ] = None,
    scale: Annotated[
        float | None,
        Option(help="Pictures: the factor that brings them to the model's scale.", show_default="judged"),
    ] = None,
    model: options.Model = options.STARTER,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Translate the rows of a table, cells or pictures to the other side."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.translate import translate_to_file

    translate_to_file(**arguments)
    show(out)


def fates(
    cells: Annotated[
        str, Argument(metavar="CELLS.h5ad", help="The cells, of any times. Or .zarr, or 10x output.")
    ],
    out: Annotated[Path, Option(help="The .h5ad file for an annotated copy.")],
    plots: Annotated[Path | None, Option(help="A folder for plots.")] = None,
    reverse: Reverse = False,
    from_time: Annotated[
        str | None, Option(help="The time of the cells to follow.", show_default="each earlier one")
    ] = None,
    to_time: ToTime = None,
    to: To = None,
    count: Annotated[int, Option(help="Sampled descendants of each cell.")] = 64,
    state_key: Annotated[
        str | None, Option(help="The obs column that groups the state-to-fate table.")
    ] = None,
    basis: Annotated[str | None, Option(help="The obsm embedding to plot on.", show_default="found")] = None,
    expression: Expression = "auto",
    layer: Layer = None,
    model: options.Model = options.STARTER,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Predict each progenitor's fate probabilities."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.fates import annotate_fates

    adata = annotate_fates(**arguments)
    # The times may lead backwards without --reverse. The new table is the last that was stored.
    key = next(key for key in reversed(adata.uns) if key in ("state_to_fate", "state_to_progenitor"))
    show(adata.uns[key].to_string(float_format="%.3f"))
    show(*filter(None, (out, plots)))

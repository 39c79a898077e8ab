"""The whole job of translating a file of rows or cells into another."""

from pathlib import Path
from typing import Any, Literal

from bibridge.core.direction import Direction
from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.shortages import memory_explained
from bibridge.sampling.sampling import Choices
from bibridge.tasks.task import task_of
from bibridge.tasks.verbs import CellOptions, verbs_of
from bibridge.workflows.job import given, refuse_flags


@memory_explained()
def translate_to_file(
    data: Any,
    model: str | Path | Pipeline,
    out: str | Path,
    *,
    reverse: bool = False,
    count: int = 1,
    from_time: str | float | None = None,
    to_time: str | float | None = None,
    to: Any = None,
    counts: bool = False,
    smooth: bool | None = None,
    expression: Literal["auto", "counts", "logged"] = "auto",
    layer: str | None = None,
    encoding: str | None = None,
    id_column: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    interval: float | None = None,
    scale: float | None = None,
    seed: int = 0,
    sampler: str | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> None:
    """`Pipeline.translate`, written with the row and column names to .csv, .tsv, .parquet, .h5ad, .npy or .npz.

    Pictures, or a folder of them, go to the folder `out` under their own names, or one to the file that it names.
    With `interval` they get `Pipeline.estimate` at that level, whose ends go beside the mean as NAME-low and NAME-high.
    `expression` and `layer` say how to read the genes of cells. `encoding`, `id_column`, `decimal` and
    `header` say how to read a table.
    """
    out, bridge = Path(out).expanduser(), as_model(model, device)
    verbs = verbs_of(bridge).of_pictures(scale, interval)
    verbs.require_out(out, overwrite, data, count)
    reading = given({"encoding": encoding, "id_column": id_column, "decimal": decimal, "header": header})
    refuse_flags([name for name in reading if name not in task_of(bridge).flags], task_of(bridge))
    verbs.for_cells(CellOptions(from_time, to_time, to, counts, smooth)).translate_to_file(
        data,
        out,
        Direction.of(reverse),
        count,
        Choices(seed, sampler, steps, guidance),
        expression=expression,
        layer=layer,
        **reading,
    )

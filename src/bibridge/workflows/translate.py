"""The whole job of translating a file of rows or cells into another."""

from pathlib import Path
from typing import Any, Literal

from bibridge.core.direction import Direction
from bibridge.modalities.table.writing import require_result_format, write_results
from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.files import require_free
from bibridge.sampling.sampling import Sampling, require_count
from bibridge.sampling.targets import read_sources, translate_sources


def translate_to_file(
    data: Any,
    model: str | Path | Pipeline,
    out: str | Path,
    *,
    reverse: bool = False,
    count: int = 1,
    expression: Literal["auto", "counts", "logged"] = "auto",
    layer: str | None = None,
    seed: int = 0,
    sampler: str | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> None:
    """`Pipeline.translate`, written with the row and column names to .csv, .tsv, .parquet, .h5ad, .npy or .npz.

    `expression` and `layer` say how to read the genes of cells.
    """
    out = Path(out).expanduser()
    require_count("count", count)
    require_result_format(out)
    require_free(out, overwrite)
    direction = Direction.REVERSE if reverse else Direction.FORWARD
    sampling = Sampling.of(as_model(model, device), seed, sampler, steps, guidance)
    sampling.model.require(direction)
    sources = read_sources(sampling.model, data, direction, expression=expression, layer=layer)
    values = translate_sources(sampling, sources, direction, count)
    write_results(
        out, values, getattr(direction.order(*sampling.model.codecs)[1], "columns", None), sources.ids
    )

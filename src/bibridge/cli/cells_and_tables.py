"""The commands that use a model of cells or of tables."""

from pathlib import Path
from typing import Annotated, Unpack

import bibridge
from bibridge import keywords
from bibridge.cli.options import Model
from bibridge.cli.printing import show
from bibridge.model.hub import STARTER
from bibridge.runtime.signatures import Help


def translate(
    data: Annotated[
        str,
        Help("A table, a file with the model's slot or cells, a picture or a folder of them.", value="DATA"),
    ],
    *,
    out: Annotated[
        Path, Help("A .csv, .tsv, .parquet, .h5ad, .npy or .npz file. For pictures, a folder or a file.")
    ],
    model: Model = STARTER,
    **flags: Unpack[keywords.TranslateFileKeywords],
) -> None:
    """Translate the rows of a table, cells or pictures to the other side."""
    bibridge.translate_to_file(data, model, out, **flags)
    show(out)


def fates(
    cells: Annotated[str, Help("The cells, of any times. Or .zarr, or 10x output.", value="CELLS.h5ad")],
    *,
    out: Annotated[Path, Help("The .h5ad file for an annotated copy.")],
    model: Model = STARTER,
    **flags: Unpack[keywords.FateKeywords],
) -> None:
    """Predict each progenitor's fate probabilities."""
    adata = bibridge.annotate_fates(cells, model, out=out, **flags)
    # The times may lead backwards without --reverse. The new table is the last that was stored.
    key = next(key for key in reversed(adata.uns) if key in ("state_to_fate", "state_to_progenitor"))
    show(adata.uns[key].to_string(float_format="%.3f"))
    show(*filter(None, (out, flags.get("plots"))))

"""The whole jobs of using a model on a file: translating it, and annotating cells with their fates."""

from pathlib import Path
from typing import Any, Unpack

from bibridge.evaluation.defaults import COUNT
from bibridge.keywords import FateKeywords, TranslateFileKeywords
from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.signatures import entry_point
from bibridge.tasks.verbs import run_verb


@entry_point
def translate_to_file(
    data: Any, model: str | Path | Pipeline, out: str | Path, **flags: Unpack[TranslateFileKeywords]
) -> None:
    """`Pipeline.translate`, written with the row and column names to .csv, .tsv, .parquet, .h5ad, .npy or .npz.

    Pictures, or a folder of them, go to the folder `out` under their own names, or one to the file that it names.
    With `interval` they get `Pipeline.estimate` at that level, whose ends go beside the mean as NAME-low and NAME-high.
    `expression` and `layer` say how to read the genes of cells. `encoding`, `id_column`, `decimal` and
    `header` say how to read a table.
    """
    bridge, count = as_model(model, flags.pop("device", None)), flags.pop("count", 1)
    run_verb(
        bridge,
        "translate_to_file",
        data,
        Path(out).expanduser(),
        count,
        flags.pop("overwrite", False),
        **flags,
    )


@entry_point
def annotate_fates(
    cells: Any, model: str | Path | Pipeline, *, out: str | Path | None = None, **flags: Unpack[FateKeywords]
) -> Any:
    """A copy of `cells` (an AnnData or a file) with each progenitor's fates. docs/cells.md lists the new slots.

    `reverse` gives the likely progenitors of the late cells instead. `out` names an .h5ad file for the copy,
    and `plots` a folder for pictures on obsm[`basis`]. `state_key` groups the state-to-fate table.
    The times and `to` are those of `Pipeline.fates`.
    """
    bridge, count = as_model(model, flags.pop("device", None)), flags.pop("count", COUNT)
    return run_verb(bridge, "annotate_fates", cells, count, out, **flags)

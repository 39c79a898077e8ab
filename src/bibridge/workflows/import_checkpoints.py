"""The whole job of turning the authors' checkpoints into a model folder."""

from collections.abc import Sequence
from pathlib import Path

from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import require_empty
from bibridge.runtime.shortages import memory_explained
from bibridge.tasks.authors.importing import imported_model


@memory_explained()
def import_checkpoints(
    checkpoints: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    table: str | Path | None = None,
    rebuild_table: bool = False,
    text_model: str | Path | None = None,
    vae: str | Path | None = None,
    heads: int | None = None,
    device: str | None = None,
) -> Pipeline:
    """Convert one of the authors' .pt files, or a forward and a reverse one, into the model folder `out`.

    Their files lack the vocabulary table. Captioning works without it. For the rest, give their
    token_vocab_table.npy as `table`, or set `rebuild_table`. `text_model` and `vae` default to the paper's.
    """
    if table and rebuild_table:
        raise BibridgeError("Give --table or --rebuild-table, not both.")
    require_empty(Path(out).expanduser(), "empty")
    references = [checkpoints] if isinstance(checkpoints, str | Path) else checkpoints
    model = imported_model(references, table, rebuild_table, text_model, vae, heads, device)
    pipeline = Pipeline(model, Path(out).expanduser())
    pipeline.save_pretrained(out)
    return pipeline.to(choose_device(device))

"""The whole job of turning the authors' checkpoints into a model folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from bibridge.keywords import ImportKeywords
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import require_empty
from bibridge.runtime.signatures import entry_point
from bibridge.tasks.authors.importing import imported_model


@entry_point
def import_checkpoints(
    checkpoints: str | Path | Sequence[str | Path], out: str | Path, **flags: Unpack[ImportKeywords]
) -> Pipeline:
    """Convert one of the authors' .pt files, or a forward and a reverse one, into the model folder `out`.

    Their files lack the vocabulary table. Captioning works without it. For the rest, give their
    token_vocab_table.npy as `table`, or set `rebuild_table`. `text_model` and `vae` default to the paper's.
    """
    if flags.get("table") and flags.get("rebuild_table"):
        raise BibridgeError("Give --table or --rebuild-table, not both.")
    require_empty(Path(out).expanduser(), "empty")
    references = [checkpoints] if isinstance(checkpoints, str | Path) else checkpoints
    pipeline = Pipeline(imported_model(references, **flags), Path(out).expanduser())
    pipeline.save_pretrained(out)
    return pipeline.to(choose_device(flags.get("device")))

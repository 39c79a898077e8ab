"""The cells that a user wants followed, as a model reads them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from bibridge.data.anndata_files import is_annotated, is_cell_path, open_annotated
from bibridge.data.matrices import dense
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.spaces import EmbeddingSpace
from bibridge.modalities.table.reading import open_numbers, pick_again
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.sampling.targets import NO_CONTEXT, Sources


def read_sources(codec: CellCodec, data: Any, **expression: Any) -> Sources:
    """A model of an embedding also takes a plain table of it. `expression` is for `CellCodec.store`."""
    if expression.get("expression", "auto") not in ("auto", "counts", "logged"):
        raise BibridgeError(f"expression must be auto, counts or logged, not {expression['expression']!r}.")
    if isinstance(codec.space, EmbeddingSpace) and not _holds_cells(data):
        table = pick_again(*open_numbers(data, "the table"), codec.space.rep, codec.space.names)
        values = dense(table.matching(codec.space.names, codec.width).values)
        contexts = torch.full((len(values),), NO_CONTEXT) if codec.context_key else None
        return Sources(torch.from_numpy(codec.space.projection.encode(values)).float(), table.ids, contexts)
    return _read_cells(codec, open_annotated(data), expression)


def _holds_cells(data: Any) -> bool:
    return is_annotated(data) or is_cell_path(data) or (isinstance(data, str | Path) and Path(data).is_dir())


def _read_cells(codec: CellCodec, adata: Any, expression: dict[str, Any]) -> Sources:
    """The cells of the codec's time, or all of them where obs does not tell the time."""
    if codec.time_key in adata.obs:
        rows = codec.rows_in(adata)
    else:
        rows = np.arange(adata.n_obs)
        warn(f"These cells have no obs[{codec.time_key!r}], so all are taken to be of time {codec.time}.")
    contexts = None
    if codec.context_key:
        known = codec.contexts_in(adata, rows) if codec.context_key in adata.obs else None
        contexts = torch.full((len(rows),), NO_CONTEXT) if known is None else torch.from_numpy(known)
        if unknown := int((contexts == NO_CONTEXT).sum()):
            warn(
                f"{unknown:,} cells have no {codec.context_key} that the model knows. Their samples take each in turn."
            )
    endpoints = torch.from_numpy(codec.store(adata, rows, **expression))
    keys = dict.fromkeys(key for key in (codec.label_key, codec.context_key, codec.settings.within) if key)
    notes = {key: adata.obs[key].iloc[rows] for key in keys if key in adata.obs}
    return Sources(endpoints, [str(name) for name in adata.obs_names[rows]], contexts, rows, notes)

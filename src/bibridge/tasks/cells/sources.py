"""The cells that a user wants followed, as a model reads them, and how far they lie from its training cells."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from bibridge.data.anndata_files import is_annotated, is_cell_path, open_annotated
from bibridge.data.matrices import dense
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.embedding_space import EmbeddingSpace
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.table.reading import open_numbers, pick_again
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.sampling.targets import NO_CONTEXT, Sources


def read_sources(codec: CellCodec, data: Any, **reading: Any) -> Sources:
    """The cells of the codec's time, or all where obs does not tell it. `reading` is for `CellCodec.store`.

    A model of an embedding also takes a plain table of it.
    """
    if reading.get("expression", "auto") not in ("auto", "counts", "logged"):
        raise BibridgeError(f"expression must be auto, counts or logged, not {reading['expression']!r}.")
    if isinstance(codec.space, EmbeddingSpace) and not _holds_cells(data):
        table = pick_again(*open_numbers(data, "the table"), codec.space.rep, codec.space.names)
        values = dense(table.matching(codec.space.names, codec.width).values)
        contexts = torch.full((len(values),), NO_CONTEXT) if codec.context_key else None
        return Sources(torch.from_numpy(codec.space.projection.encode(values)).float(), table.ids, contexts)
    adata = open_annotated(data)
    if codec.time_key in adata.obs:
        return sources_at(codec, adata, codec.rows_in(adata), reading)
    warn(f"These cells have no obs[{codec.time_key!r}], so all are taken to be of {codec.title}.")
    return sources_at(codec, adata, np.arange(adata.n_obs), reading)


def sources_at(codec: CellCodec, adata: Any, rows: np.ndarray, reading: dict[str, Any]) -> Sources:
    contexts = torch.from_numpy(_contexts(codec, adata, rows)) if codec.context_key else None
    endpoints = torch.from_numpy(codec.store(adata, rows, **reading))
    keys = dict.fromkeys(key for key in (codec.label_key, codec.context_key, codec.settings.within) if key)
    notes = {key: adata.obs[key].iloc[rows] for key in keys if key in adata.obs}
    return Sources(endpoints, [str(name) for name in adata.obs_names[rows]], contexts, rows, notes)


def distances_from_training(
    codec: CellCodec, adata: Any, sources: Sources, reading: dict[str, Any]
) -> np.ndarray:
    """(sources,), where more than 1 is far. Warns of those.

    A cell is far if no cluster of training cells is near it, or if its genes differ in ways that the space lacks.
    """
    assert sources.rows is not None
    distances = codec.population.distances(sources.endpoints.numpy())
    if isinstance(codec.space, GeneSpace) and codec.space.reach:
        left_out = codec.space.left_out(adata, sources.rows, reading["expression"], reading["layer"])
        distances = np.maximum(distances, left_out / codec.space.reach)
    if len(far := np.flatnonzero(distances > 1)):
        warn(
            f"{len(far):,} of {len(distances):,} cells of {codec.title} lie far from all training cells "
            f"({some_of(adata.obs_names[sources.rows[far]], 3)}), so their probabilities are guesses. "
            "An annotated copy marks them in obs['far_from_training']."
        )
    return distances


def _holds_cells(data: Any) -> bool:
    return is_annotated(data) or is_cell_path(data) or (isinstance(data, str | Path) and Path(data).is_dir())


def _contexts(codec: CellCodec, adata: Any, rows: np.ndarray) -> np.ndarray:
    """A context that is not known is averaged over. The paper's is the descendant's, so no early cell has one."""
    key, known, ids = str(codec.context_key), codec.context_names, np.full(len(rows), NO_CONTEXT)
    if key in adata.obs:
        ids, names = read_categories(adata, key, "cells.context_key").of(rows, known)
        if (new := names[len(known) :]) and codec.settings.protocol != "paper" and _sets_out(codec):
            raise BibridgeError(
                f"The model was not trained on {some_of(new)} in obs[{key!r}]. It knows {some_of(known, 30)}. "
                "Leave those cells out, or empty their value to average over the known ones."
            )
        ids = np.where(ids < len(known), ids, NO_CONTEXT)
    if unknown := int((ids == NO_CONTEXT).sum()):
        warn(f"{unknown:,} cells have no {key} that the model knows. Their samples take each in turn.")
    return ids


def _sets_out(codec: CellCodec) -> bool:
    """Contexts are those of early cells, so the last time's may be any."""
    return codec.time != codec.settings.observed_times[-1]

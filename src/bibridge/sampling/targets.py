"""Translating rows of numbers: tables and cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import StratifiedNoise
from bibridge.data.anndata_files import is_annotated, open_annotated
from bibridge.data.matrices import dense
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.spaces import EmbeddingSpace
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.reading import open_numbers, pick_again
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.console import track
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.sampling.sampling import Sampling

NO_CONTEXT = -1


@dataclass(frozen=True)
class Sources:
    endpoints: Tensor
    """(rows, width), on the CPU."""
    ids: list[str] | None = None
    contexts: Tensor | None = None
    """(rows,) labels, or NO_CONTEXT."""
    rows: np.ndarray | None = None
    """Where the cells are in their AnnData."""


def read_sources(model: BridgeModel, data: Any, direction: Direction, **expression: Any) -> Sources:
    """`expression` is for `CellCodec.store`."""
    if expression.get("expression", "auto") not in ("auto", "counts", "logged"):
        raise BibridgeError(f"expression must be auto, counts or logged, not {expression['expression']!r}.")
    codec = direction.order(*model.codecs)[0]
    if isinstance(codec, TableCodec):
        if expression.get("layer") or expression.get("expression", "auto") != "auto":
            raise BibridgeError(
                "--expression and --layer are for cells, and this model reads a table. Leave them out."
            )
        table = codec.read(data)
        return Sources(torch.from_numpy(codec.store(table)), table.ids)
    if not isinstance(codec, CellCodec):
        raise BibridgeError(
            "translate needs a model of tables or cells: name one with --model. "
            "For a model of text and images, use imagine and caption."
        )
    if isinstance(codec.space, EmbeddingSpace) and not _holds_cells(data):
        table = pick_again(*open_numbers(data, "the table"), codec.space.rep, codec.space.names)
        values = dense(table.matching(codec.space.names, codec.width).values)
        contexts = torch.full((len(values),), NO_CONTEXT) if codec.context_key else None
        return Sources(torch.from_numpy(codec.space.projection.encode(values)).float(), table.ids, contexts)
    return _read_cells(codec, open_annotated(data), expression)


def sample_targets(
    sampling: Sampling, sources: Sources, direction: Direction, count: int, stratified: bool = False
) -> Iterator[tuple[slice, Tensor]]:
    """Yields some rows of the sources, and their targets (rows, count, width).

    Stratified samples of a source cover its outcomes evenly, which suits averages, but are not independent.
    """
    rows_per_batch, device = max(1, sampling.batch_size // count), sampling.model.device
    for start in track(range(0, len(sources.endpoints), rows_per_batch), "Sampling"):
        rows = slice(start, min(start + rows_per_batch, len(sources.endpoints)))
        repeated = sources.endpoints[rows].repeat_interleave(count, dim=0).to(device)
        label = (
            None if sources.contexts is None else _labels(sampling, sources.contexts[rows], count).to(device)
        )
        noise = (
            StratifiedNoise(sampling.seed, torch.arange(rows.start, rows.stop), count) if stratified else None
        )
        yield rows, sampling.cross(repeated, direction, start * count, label, noise).unflatten(0, (-1, count))


def translate_sources(sampling: Sampling, sources: Sources, direction: Direction, count: int) -> np.ndarray:
    """(rows, count, columns), in the user's units."""
    codec = direction.order(*sampling.model.codecs)[1]
    columns = codec.decode(torch.zeros(1, *codec.shape)).shape[1]
    values = np.empty((len(sources.endpoints), count, columns))
    for rows, targets in sample_targets(sampling, sources, direction, count):
        values[rows] = codec.decode(targets.flatten(0, 1)).reshape(-1, count, columns)
    return values


def _holds_cells(data: Any) -> bool:
    return is_annotated(data) or (
        isinstance(data, str | Path) and (Path(data).is_dir() or Path(data).suffix.lower() == ".h5ad")
    )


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
    return Sources(endpoints, [str(name) for name in adata.obs_names[rows]], contexts, rows)


def _labels(sampling: Sampling, contexts: Tensor, count: int) -> Tensor:
    in_turn = torch.arange(count) % sampling.model.config.network.labels
    return torch.where(contexts[:, None] == NO_CONTEXT, in_turn, contexts[:, None]).flatten()

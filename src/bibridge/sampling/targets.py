"""Sampling several targets for each of many sources, a batch at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import Noise, StratifiedNoise
from bibridge.runtime.console import track
from bibridge.sampling.checks import check_sources
from bibridge.sampling.sampling import Sampling

NO_CONTEXT = -1

Crossing = Callable[[Tensor, Direction, int, Tensor | None, Noise | None], Tensor]
"""As `Sampling.cross`."""


@dataclass(frozen=True)
class Sources:
    endpoints: Tensor
    """(rows, ...), on the CPU."""
    ids: list[str] | None = None
    contexts: Tensor | None = None
    """(rows,) labels, or NO_CONTEXT."""
    rows: np.ndarray | None = None
    """Where they are in the user's data, if they are only some of it."""
    notes: dict[str, Any] = field(default_factory=dict)
    """Columns of the user's that describe them, and that their targets may carry on."""
    id_columns: Mapping[str, list[str]] = field(default_factory=dict)
    """The user's columns that `ids` came from, by name."""


def sample_targets(
    sampling: Sampling,
    sources: Sources,
    direction: Direction,
    count: int,
    stratified: bool = False,
    cross: Crossing | None = None,
) -> Iterator[tuple[slice, Tensor]]:
    """Yields some rows of the sources, and their targets (rows, count, ...).

    Stratified samples of a source cover its outcomes evenly, which suits averages, but are not independent.
    """
    if sampling.checks_sources:
        check_sources(sampling.model, sources.endpoints, direction, sources.ids)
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
        # One source's samples may be more than a batch, but stratified noise is drawn for all at once.
        parts = [slice(0, len(repeated))] if stratified else sampling.batches(len(repeated))
        targets = [
            (cross or sampling.cross)(
                repeated[part],
                direction,
                start * count + part.start,
                label if label is None else label[part],
                noise,
            )
            for part in parts
        ]
        yield rows, torch.cat(targets).unflatten(0, (-1, count))


def _labels(sampling: Sampling, contexts: Tensor, count: int) -> Tensor:
    in_turn = torch.arange(count) % sampling.model.config.network.labels
    return torch.where(contexts[:, None] == NO_CONTEXT, in_turn, contexts[:, None]).flatten()

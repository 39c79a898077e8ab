"""Sampled cells in the user's units, and what is known of each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.noise import CountNoise
from bibridge.modalities.table.samples import Samples, in_pieces
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.sampling.targets import Sources

Batches = Iterable[tuple[slice, Tensor]]
"""Some rows of the sources, and their samples (rows, count, width)."""


@dataclass(frozen=True)
class Decoding:
    """From endpoints of one time to values: with a measured cell's noise, as its counts, or smooth."""

    codec: CellCodec
    seed: int
    counts: bool = False
    smooth: bool | None = None

    def __post_init__(self) -> None:
        space, noise = self.codec.space, self.codec.noise
        if self.counts and self.smooth:
            raise BibridgeError("Counts are never smooth. Give --counts or --smooth, but not both.")
        if not isinstance(space, GeneSpace):
            if self.counts:
                raise BibridgeError(
                    f"This model knows only obsm[{space.rep!r}], so it has no genes to count. "
                    "Leave out --counts, or train without --rep."
                )
        elif noise is None and (self.counts or self.smooth is False):
            raise BibridgeError(
                "This model kept no record of its cells' noise. Train it again with the recipe cells."
            )
        elif self.counts and not isinstance(noise, CountNoise):
            raise BibridgeError(
                "This model was trained on values that do not come from counts, so it cannot give any. "
                "Leave out --counts, or train on counts or their logarithms."
            )

    def samples(self, batches: Batches, sources: int, count: int) -> Samples:
        return Samples((sources, count, len(self.codec.columns)), self._pieces(batches))

    def cells(self, endpoints: Tensor) -> np.ndarray:
        """(cells, width) -> (cells, columns)"""
        batch = slice(0, len(endpoints)), endpoints[:, None]
        return self.samples([batch], len(endpoints), 1).whole()[:, 0]

    def _pieces(self, batches: Batches) -> Iterator[np.ndarray]:
        codec, space, noise, columns = self.codec, self.codec.space, self.codec.noise, len(self.codec.columns)
        smooth = not self.counts and (codec.is_smooth if self.smooth is None else self.smooth)
        for rows, targets in batches:
            if smooth or noise is None or not isinstance(space, GeneSpace):
                yield from map(codec.decode, in_pieces(targets.flatten(0, 1), columns))
                continue
            for row, cells in enumerate(targets.cpu().double(), rows.start):
                random = np.random.default_rng([self.seed % 2**63, row])
                for piece in in_pieces(cells, columns):
                    if self.counts and isinstance(noise, CountNoise):
                        yield noise.counts(space, piece.numpy(), random)[0]
                    else:
                        yield noise.sample(space, piece.numpy(), random)


def with_notes(
    batches: Batches, sources: Sources, source: CellCodec, target: CellCodec, count: int
) -> tuple[Batches, Callable[[], dict[str, Any]]]:
    """The same batches, and what gives the obs columns once they are drawn.

    These are each sample's time and predicted type, and its source's name, time and type.
    """
    types = [torch.zeros(0, dtype=torch.long)]

    def typed() -> Batches:
        for rows, targets in batches:
            types.append(target.population.probabilities(targets).argmax(-1).flatten().cpu())
            yield rows, targets

    def notes() -> dict[str, Any]:
        pandas, rows = import_extra("pandas", "cells"), np.arange(len(sources.endpoints)).repeat(count)
        known = {"cell": sources.ids or range(len(sources.endpoints)), source.time_key: source.time}
        frame = pandas.DataFrame(
            {key: list(v) if np.ndim(v) else v for key, v in (known | sources.notes).items()}
        )
        columns = {f"source_{key}": _categories(column)[rows] for key, column in frame.items()}
        columns[target.time_key] = _categories(pandas.Series([target.time]))[0 * rows]
        if target.label_names:
            columns[str(target.label_key)] = pandas.Categorical.from_codes(
                torch.cat(types).numpy(), target.label_names
            )
        return columns

    return typed(), notes


def _categories(column: Any) -> Any:
    """Text is the one type that any values can be stored as."""
    return import_extra("pandas", "cells").Categorical(column.map(str, na_action="ignore").astype(object))

"""Sampled cells in the user's units, and what is known of each."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.counts import CountSampler
from bibridge.modalities.cell.spaces import GeneSpace
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.fates import fate_classifier
from bibridge.tasks.cells.journeys import Journey


class Translation:
    def __init__(self, journey: Journey, sampling: Sampling, count: int, counts: bool) -> None:
        self.journey, self.sampling, self.count = journey, sampling, count
        self._counts = _count_sampler(journey.target) if counts else None

    def batches(
        self, sources: Sources, seen: Callable[[Tensor], object] = lambda _: None
    ) -> Iterator[np.ndarray]:
        """(some rows, count, columns) at a time. `seen` is shown their endpoints."""
        for rows, targets in self.journey.targets(self.sampling, sources, self.count):
            seen(targets)
            yield (
                self.journey.target.decode(targets)
                if self._counts is None
                else self._as_counts(rows, targets)
            )

    def values(self, sources: Sources, seen: Callable[[Tensor], object] = lambda _: None) -> np.ndarray:
        values, done = np.empty((len(sources.endpoints), self.count, len(self.journey.target.columns))), 0
        for batch in self.batches(sources, seen):
            values[done : done + len(batch)] = batch
            done += len(batch)
        return values

    def noted(self, sources: Sources) -> tuple[np.ndarray, dict[str, Any]]:
        """With obs columns: each sample's time and predicted type, and its source's name, time and type."""
        source, target = self.journey.source, self.journey.target
        pandas, rows = import_extra("pandas", "cells"), np.arange(len(sources.endpoints)).repeat(self.count)
        known = {
            "cell": sources.ids or range(len(sources.endpoints)),
            source.time_key: source.time,
            **sources.notes,
        }
        of_sources = pandas.DataFrame({key: list(v) if np.ndim(v) else v for key, v in known.items()})
        notes = {f"source_{key}": _categories(column)[rows] for key, column in of_sources.items()}
        notes[target.time_key] = _categories(pandas.Series([target.time]))[0 * rows]
        if not target.label_names:
            return self.values(sources), notes
        (names, classifier), types = fate_classifier(target), [torch.zeros(0, dtype=torch.long)]
        values = self.values(
            sources, lambda cells: types.append(classifier(cells.cpu()).argmax(-1).flatten())
        )
        return values, notes | {
            str(target.label_key): pandas.Categorical.from_codes(torch.cat(types).numpy(), names)
        }

    def _as_counts(self, rows: slice, targets: Tensor) -> np.ndarray:
        assert self._counts is not None
        randoms = (
            np.random.default_rng([self.sampling.seed % 2**63, row]) for row in range(rows.start, rows.stop)
        )
        return np.stack([*map(self._counts.draw, targets.cpu().double().numpy(), randoms)])


def _categories(column: Any) -> Any:
    """Text is the one type that any values can be stored as."""
    return import_extra("pandas", "cells").Categorical(column.map(str, na_action="ignore").astype(object))


def _count_sampler(codec: CellCodec) -> CountSampler:
    if not isinstance(codec.space, GeneSpace):
        raise BibridgeError(
            f"This model knows only obsm[{codec.space.rep!r}], so it has no genes to count. "
            "Leave out --counts, or train without --rep."
        )
    if not codec.space.non_negative:
        raise BibridgeError(
            "This model was trained on expression with negative values, which cannot be turned into counts. "
            "Leave out --counts, or train on counts or their logarithms."
        )
    if codec.noise is None:
        raise BibridgeError(
            "This model kept no record of how its cells were sequenced, which --counts needs. "
            "Train it again with the recipe cells."
        )
    return CountSampler(codec.space, codec.noise)

"""Sampled cells in the user's units, and what is known of each."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.counts import CountSampler
from bibridge.modalities.cell.spaces import GeneSpace
from bibridge.modalities.table.samples import Samples, in_pieces
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.fates.probabilities import fate_classifier
from bibridge.tasks.cells.trajectories import Trajectory


class Translation:
    def __init__(self, trajectory: Trajectory, sampling: Sampling, count: int, counts: bool) -> None:
        self.trajectory, self.sampling, self.count = trajectory, sampling, count
        self._counts = _count_sampler(trajectory.target) if counts else None

    def samples(self, sources: Sources, seen: Callable[[Tensor], object] = lambda _: None) -> Samples:
        """`seen` is shown their endpoints (some rows, count, width) as they are drawn."""
        columns = len(self.trajectory.target.columns)

        def pieces() -> Iterator[np.ndarray]:
            for rows, targets in self.trajectory.targets(self.sampling, sources, self.count):
                seen(targets)
                if self._counts is None:
                    yield from map(self.trajectory.target.decode, in_pieces(targets.flatten(0, 1), columns))
                    continue
                for row, cells in enumerate(targets.cpu().double(), rows.start):
                    random = np.random.default_rng([self.sampling.seed % 2**63, row])
                    yield from (
                        self._counts.draw(piece.numpy(), random) for piece in in_pieces(cells, columns)
                    )

        return Samples((len(sources.endpoints), self.count, columns), pieces())

    def noted(self, sources: Sources) -> tuple[Samples, Callable[[], dict[str, Any]]]:
        """With what gives the obs columns, once the samples are drawn. These include each one's predicted type."""
        target = self.trajectory.target
        if not target.label_names:
            return self.samples(sources), lambda: self._notes(sources)
        (names, classifier), types = fate_classifier(target), [torch.zeros(0, dtype=torch.long)]

        def notes() -> dict[str, Any]:
            predicted = import_extra("pandas", "cells").Categorical.from_codes(
                torch.cat(types).numpy(), names
            )
            return self._notes(sources) | {str(target.label_key): predicted}

        return self.samples(
            sources, lambda cells: types.append(classifier(cells.cpu()).argmax(-1).flatten())
        ), notes

    def _notes(self, sources: Sources) -> dict[str, Any]:
        """Each sample's time, and its source's name, time and type."""
        source, target = self.trajectory.source, self.trajectory.target
        pandas, rows = import_extra("pandas", "cells"), np.arange(len(sources.endpoints)).repeat(self.count)
        known = {
            "cell": sources.ids or range(len(sources.endpoints)),
            source.time_key: source.time,
            **sources.notes,
        }
        of_sources = pandas.DataFrame({key: list(v) if np.ndim(v) else v for key, v in known.items()})
        notes = {f"source_{key}": _categories(column)[rows] for key, column in of_sources.items()}
        return notes | {target.time_key: _categories(pandas.Series([target.time]))[0 * rows]}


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

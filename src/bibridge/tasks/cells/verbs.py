"""Sampling what cells become or came from, at another time or under another condition, and their fates."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.data.anndata_files import open_annotated
from bibridge.modalities.table.writing import require_result_format, write_results
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import Limit, require_amount, require_result
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.sampling.targets import Sources, sample_targets
from bibridge.tasks.cells.fates.probabilities import sample_fates
from bibridge.tasks.cells.fates.query import FateQuery
from bibridge.tasks.cells.sources import read_sources
from bibridge.tasks.cells.trajectories import Trajectory
from bibridge.tasks.cells.translating import Decoding, with_notes
from bibridge.tasks.row_verbs import RowVerbs
from bibridge.tasks.states import CellState
from bibridge.tasks.verbs import CellOptions


class CellVerbs(RowVerbs):
    instead = "use fates, translate and trace"

    def __init__(self, model: BridgeModel, options: CellOptions | None = None) -> None:
        super().__init__(model)
        self._options = options or CellOptions()

    def for_cells(self, options: CellOptions) -> "CellVerbs":
        return CellVerbs(self.model, options)

    def sources(
        self, data: Any, direction: Direction, expression: str = "auto", layer: str | None = None
    ) -> Sources:
        return read_sources(self._trajectory(direction).source, data, expression=expression, layer=layer)

    def translate(self, data: Any, direction: Direction, count: int, choices: Choices) -> np.ndarray:
        trajectory, sampling = self._begun(direction, count, choices)
        decoding, sources = self._decoding(trajectory.target, sampling), read_sources(trajectory.source, data)
        return decoding.samples(
            trajectory.targets(sampling, sources, count), len(sources.endpoints), count
        ).whole()

    def translate_to_file(
        self, data: Any, out: Path, direction: Direction, count: int, choices: Choices, **reading: Any
    ) -> None:
        require_result_format(out)
        trajectory, sampling = self._begun(direction, count, choices)
        source, target = trajectory.source, trajectory.target
        decoding, sources = self._decoding(target, sampling), read_sources(source, data, **reading)
        batches, notes = with_notes(
            trajectory.targets(sampling, sources, count), sources, source, target, count
        )
        write_results(
            out, decoding.samples(batches, len(sources.endpoints), count), target.columns, sources.ids, notes
        )

    def vary(
        self,
        source: Any,
        strength: float,
        count: int,
        as_text: bool,
        reverse: bool,
        choices: Choices,
        mask: Any = None,
    ) -> np.ndarray:
        require_amount(Limit.COUNT, "count", count)
        if as_text or mask is not None:
            raise BibridgeError("This model varies rows of numbers. Leave out as_text and mask.")
        sampling, away = Sampling.along_path(self.model, *choices), Direction.of(reverse).opposite
        trajectory = self._trajectory(away)

        def there_and_back(
            rows: Tensor, _: Direction, first: int, contexts: Tensor | None, __: Any
        ) -> Tensor:
            return sampling.round_trip(rows, away, strength, first, trajectory.first_label(contexts, rows))

        sources = read_sources(trajectory.source, source)
        batches = sample_targets(sampling, sources, away, count, cross=there_and_back)
        samples = self._decoding(trajectory.source, sampling).samples(batches, len(sources.endpoints), count)
        return samples.whole().swapaxes(0, 1)

    def trace(self, source: Any, as_text: bool, choices: Choices, reverse: bool = False) -> list[CellState]:
        if as_text:
            raise BibridgeError("A model of cells reads no text. Leave out as_text.")
        steps = self.model.config.sampling.path_steps if choices.steps is None else choices.steps
        require_amount(Limit.FRAMES, "steps", steps)
        trajectory, sampling = self._begun(Direction.of(reverse), 1, choices._replace(steps=None))
        moments, places = trajectory.even_moments(steps)
        sources = read_sources(trajectory.source, source)
        require_result(len(sources.endpoints), "cells", 1, (steps + 1, len(trajectory.target.columns)))
        paths = trajectory.paths(sampling, sources, places)
        return [
            CellState(time, partial(self._decoding(trajectory.nearest(place), sampling).cells, cells))
            for time, place, cells in zip(moments.tolist(), places, paths, strict=True)
        ]

    def fates(self, adata: Any, direction: Direction, count: int, choices: Choices) -> Any:
        trajectory, sampling = self._begun(direction, count, choices)
        query = FateQuery.of(open_annotated(adata), trajectory, self._options.from_time is None)
        fates = sample_fates(query.cohorts, sampling, count)
        return query.frame(fates.probabilities, fates.names)

    def annotate_fates(
        self, cells: Any, direction: Direction, count: int, choices: Choices, **options: Any
    ) -> Any:
        from bibridge.tasks.cells.fates.annotating import annotated_copy  # Its plots take long to import.

        trajectory, sampling = self._begun(direction, count, choices)
        return annotated_copy(cells, trajectory, self._options.from_time is None, sampling, count, **options)

    def _trajectory(self, direction: Direction) -> Trajectory:
        options = self._options
        return Trajectory.of(self.model, direction, options.from_time, options.to_time, options.to)

    def _begun(self, direction: Direction, count: int, choices: Choices) -> tuple[Trajectory, Sampling]:
        trajectory = self._trajectory(direction)
        return trajectory, self._sampling(trajectory.direction, count, choices)

    def _decoding(self, codec: Any, sampling: Sampling) -> Decoding:
        return Decoding(codec, sampling.seed, self._options.counts, self._options.smooth)

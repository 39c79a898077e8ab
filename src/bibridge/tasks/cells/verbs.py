"""Sampling the descendants or the progenitors of cells, and their fates."""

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
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.fates.probabilities import sample_fates
from bibridge.tasks.cells.fates.query import FateQuery
from bibridge.tasks.cells.sources import read_sources
from bibridge.tasks.cells.tracing import trace_cells
from bibridge.tasks.cells.trajectories import Trajectory
from bibridge.tasks.cells.translating import Translation
from bibridge.tasks.row_verbs import RowVerbs
from bibridge.tasks.states import CellState


class CellVerbs(RowVerbs):
    instead = "use fates, translate and trace"

    def __init__(
        self,
        model: BridgeModel,
        from_time: str | float | None = None,
        to_time: str | float | None = None,
        counts: bool = False,
    ) -> None:
        super().__init__(model)
        self._times, self._counts = (from_time, to_time), counts

    def in_time(
        self, from_time: str | float | None, to_time: str | float | None, counts: bool = False
    ) -> "CellVerbs":
        return CellVerbs(self.model, from_time, to_time, counts)

    def trajectory(self, direction: Direction) -> Trajectory:
        return Trajectory.of(self.model, direction, *self._times)

    def sources(
        self, data: Any, direction: Direction, expression: str = "auto", layer: str | None = None
    ) -> Sources:
        return read_sources(self.trajectory(direction).source, data, expression=expression, layer=layer)

    def translate(self, data: Any, direction: Direction, count: int, choices: Choices) -> np.ndarray:
        return self._translation(direction, count, choices).samples(self.sources(data, direction)).whole()

    def translate_to_file(
        self, data: Any, out: Path, direction: Direction, count: int, choices: Choices, **reading: Any
    ) -> None:
        require_result_format(out)
        translation, sources = (
            self._translation(direction, count, choices),
            self.sources(data, direction, **reading),
        )
        values, notes = (
            translation.noted(sources)
            if out.suffix.lower() == ".h5ad"
            else (translation.samples(sources), dict)
        )
        write_results(out, values, self.columns(direction), sources.ids, notes)

    def trace(self, source: Any, as_text: bool, choices: Choices, reverse: bool = False) -> list[CellState]:
        if as_text:
            raise BibridgeError("A model of cells reads no text. Leave out as_text.")
        direction = Direction.REVERSE if reverse else Direction.FORWARD
        trajectory = self.trajectory(direction)
        steps = self.model.config.sampling.path_steps if choices.steps is None else choices.steps
        require_amount(Limit.FRAMES, "steps", steps)
        sampling = Sampling.of(self.model, *choices._replace(steps=None))
        sources = self.sources(source, direction)
        require_result(len(sources.endpoints), "cells", 1, (steps + 1, len(trajectory.target.columns)))
        return trace_cells(trajectory, sampling, sources, steps)

    def _label_at_start(self, direction: Direction, contexts: Tensor | None, rows: Tensor) -> Tensor | None:
        return self.trajectory(direction).first_label(contexts, rows)

    def _translation(self, direction: Direction, count: int, choices: Choices) -> Translation:
        trajectory = self.trajectory(direction)
        return Translation(
            trajectory, self._sampling(trajectory.direction, count, choices), count, self._counts
        )

    def fates(self, adata: Any, direction: Direction, count: int, choices: Choices) -> Any:
        trajectory = self.trajectory(direction)
        sampling = self._sampling(trajectory.direction, count, choices)
        query = FateQuery.of(open_annotated(adata), trajectory, self._times[0] is None)
        return sample_fates(query.cohorts, sampling, count).frame(query.adata, query.rows)

    def annotate_fates(
        self, cells: Any, direction: Direction, count: int, choices: Choices, **options: Any
    ) -> Any:
        from bibridge.tasks.cells.fates.annotating import annotated_copy  # Its plots take long to import.

        trajectory = self.trajectory(direction)
        sampling = self._sampling(trajectory.direction, count, choices)
        return annotated_copy(cells, trajectory, self._times[0] is None, sampling, count, **options)

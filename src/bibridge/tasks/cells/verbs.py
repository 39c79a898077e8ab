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
from bibridge.runtime.limits import Limit, require_amount
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.fate_question import FateQuestion
from bibridge.tasks.cells.fates import sample_fates
from bibridge.tasks.cells.journeys import Journey
from bibridge.tasks.cells.sources import read_sources
from bibridge.tasks.cells.tracing import trace_cells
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

    def journey(self, direction: Direction) -> Journey:
        return Journey.of(self.model, direction, *self._times)

    def sources(
        self, data: Any, direction: Direction, expression: str = "auto", layer: str | None = None
    ) -> Sources:
        return read_sources(self.journey(direction).source, data, expression=expression, layer=layer)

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
        journey = self.journey(direction)
        steps = self.model.config.sampling.path_steps if choices.steps is None else choices.steps
        require_amount(Limit.FRAMES, "steps", steps)
        sampling = Sampling.of(self.model, *choices._replace(steps=None))
        return trace_cells(journey, sampling, self.sources(source, direction), steps)

    def _label_at_start(self, direction: Direction, contexts: Tensor | None, rows: Tensor) -> Tensor | None:
        return self.journey(direction).first_label(contexts, rows)

    def _translation(self, direction: Direction, count: int, choices: Choices) -> Translation:
        journey = self.journey(direction)
        return Translation(journey, self._sampling(journey.direction, count, choices), count, self._counts)

    def fates(self, adata: Any, direction: Direction, count: int, choices: Choices) -> Any:
        journey = self.journey(direction)
        sampling = self._sampling(journey.direction, count, choices)
        question = FateQuestion.of(open_annotated(adata), journey, self._times[0] is None)
        return sample_fates(question.departures, sampling, count).frame(question.adata, question.rows)

    def annotate_fates(
        self, cells: Any, direction: Direction, count: int, choices: Choices, **options: Any
    ) -> Any:
        from bibridge.tasks.cells.annotating import annotated_copy  # Its plots take long to import.

        journey = self.journey(direction)
        sampling = self._sampling(journey.direction, count, choices)
        return annotated_copy(cells, journey, self._times[0] is None, sampling, count, **options)

"""Sampling what cells become or came from, at another time or under another condition, and their fates."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.data.anndata_files import open_annotated
from bibridge.modalities.table.writing import require_result_format, write_results
from bibridge.runtime.files import require_free
from bibridge.runtime.limits import Limit, require_amount, require_result
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import sample_targets
from bibridge.tasks.cells.fates.probabilities import sample_fates
from bibridge.tasks.cells.fates.query import FateQuery
from bibridge.tasks.cells.sources import read_sources
from bibridge.tasks.cells.trajectories import Trajectory
from bibridge.tasks.cells.translating import Decoding, with_notes
from bibridge.tasks.states import CellState
from bibridge.tasks.verbs import SidedVerbs


@dataclass
class CellVerbs(SidedVerbs):
    instead = "use fates, translate and trace"
    varies_to_files = False

    from_time: str | float | None = None
    to_time: str | float | None = None
    to: Any = None
    counts: bool = False
    smooth: bool | None = None
    expression: Literal["auto", "counts", "logged"] = "auto"
    layer: str | None = None

    def translate(self, data: Any, count: int) -> np.ndarray:
        trajectory, sampling = self._begun(count)
        decoding, sources = self._decoding(trajectory.target, sampling), read_sources(trajectory.source, data)
        return decoding.samples(
            trajectory.targets(sampling, sources, count), len(sources.endpoints), count
        ).whole()

    def translate_to_file(self, data: Any, out: Path, count: int, overwrite: bool) -> None:
        require_free(out, overwrite, [data])
        require_result_format(out)
        trajectory, sampling = self._begun(count)
        source, target = trajectory.source, trajectory.target
        decoding = self._decoding(target, sampling)
        sources = read_sources(source, data, expression=self.expression, layer=self.layer)
        batches, notes = with_notes(
            trajectory.targets(sampling, sources, count), sources, source, target, count
        )
        write_results(
            out, decoding.samples(batches, len(sources.endpoints), count), target.columns, sources.ids, notes
        )

    def vary(self, source: Any, strength: float, count: int) -> np.ndarray:
        require_amount(Limit.COUNT, "count", count)
        sampling, away = Sampling.along_path(self.model, *self.choices), self.direction.opposite
        trajectory = self._trajectory(away)

        def there_and_back(
            rows: Tensor, _: Direction, first: int, contexts: Tensor | None, __: Any
        ) -> Tensor:
            return sampling.round_trip(rows, away, strength, first, trajectory.first_label(contexts, rows))

        sources = read_sources(trajectory.source, source)
        batches = sample_targets(sampling, sources, away, count, cross=there_and_back)
        samples = self._decoding(trajectory.source, sampling).samples(batches, len(sources.endpoints), count)
        return samples.whole().swapaxes(0, 1)

    def trace(self, source: Any) -> list[CellState]:
        steps = self.model.config.sampling.path_steps if self.choices.steps is None else self.choices.steps
        require_amount(Limit.FRAMES, "steps", steps)
        trajectory, sampling = self._begun(1, steps=None)
        moments, places = trajectory.even_moments(steps)
        sources = read_sources(trajectory.source, source)
        require_result(len(sources.endpoints), "cells", 1, (steps + 1, len(trajectory.target.columns)))
        paths = trajectory.paths(sampling, sources, places)
        return [
            CellState(time, partial(self._decoding(trajectory.nearest(place), sampling).cells, cells))
            for time, place, cells in zip(moments.tolist(), places, paths, strict=True)
        ]

    def fates(self, adata: Any, count: int) -> Any:
        trajectory, sampling = self._begun(count)
        query = FateQuery.of(open_annotated(adata), trajectory, self.from_time is None)
        fates = sample_fates(query.cohorts, sampling, count)
        return query.frame(fates.probabilities, fates.names)

    def annotate_fates(
        self,
        cells: Any,
        count: int,
        out: str | Path | None,
        plots: str | Path | None = None,
        state_key: str | None = None,
        basis: str | None = None,
        overwrite: bool = False,
    ) -> Any:
        from bibridge.tasks.cells.fates.annotating import annotated_copy  # Its plots take long to import.

        trajectory, sampling = self._begun(count)
        options: dict[str, Any] = {"out": out, "plots": plots, "state_key": state_key, "basis": basis}
        options |= {"expression": self.expression, "layer": self.layer, "overwrite": overwrite}
        return annotated_copy(cells, trajectory, self.from_time is None, sampling, count, **options)

    def columns(self, direction: Direction) -> list[str] | None:
        codec: Any = direction.order(*self.model.codecs)[1]
        return codec.columns

    def _trajectory(self, direction: Direction) -> Trajectory:
        return Trajectory.of(self.model, direction, self.from_time, self.to_time, self.to)

    def _begun(self, count: int, **changes: Any) -> tuple[Trajectory, Sampling]:
        trajectory = self._trajectory(self.direction)
        require_amount(Limit.COUNT, "count", count)
        self.model.require(trajectory.direction)
        return trajectory, Sampling.of(self.model, *self.choices._replace(**changes))

    def _decoding(self, codec: Any, sampling: Sampling) -> Decoding:
        return Decoding(codec, sampling.seed, self.counts, self.smooth)

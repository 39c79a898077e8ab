"""The states of cells along one path each, in biological time."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from bibridge.modalities.cell.codec import CellCodec, codecs_in_time
from bibridge.modalities.cell.times import clock
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.journeys import Journey


@dataclass(frozen=True)
class CellState:
    time: float
    """In the units of the data. Times that are not numbers count as 0, 1 and so on."""
    _endpoints: Tensor = field(repr=False)
    _codec: CellCodec = field(repr=False)

    @property
    def cells(self) -> np.ndarray:
        """(cells, columns). It is decoded when asked for, since the genes of all states may not fit in memory."""
        return self._codec.decode(self._endpoints)


def trace_cells(journey: Journey, sampling: Sampling, sources: Sources, steps: int) -> list[CellState]:
    """`steps` + 1 states, evenly spaced in time."""
    times = [codec.time for codec in codecs_in_time(journey.model.codecs)]
    numbers, observed = clock(times), np.arange(len(times))
    numbers = observed if numbers is None else numbers
    moments = np.linspace(*np.interp([journey.start, journey.end], observed, numbers), steps + 1)
    places = np.interp(moments, np.sort(numbers), numbers.argsort())
    places[[0, -1]] = journey.start, journey.end
    paths = journey.paths(sampling, sources, places)
    return [
        CellState(time, cells, journey.target) for time, cells in zip(moments.tolist(), paths, strict=True)
    ]

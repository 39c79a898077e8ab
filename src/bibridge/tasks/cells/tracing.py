"""The states of cells along one path each, in biological time."""

from functools import partial

import numpy as np

from bibridge.modalities.cell.codec import codecs_in_time
from bibridge.modalities.cell.times import clock
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.journeys import Journey
from bibridge.tasks.states import CellState


def trace_cells(journey: Journey, sampling: Sampling, sources: Sources, steps: int) -> list[CellState]:
    """`steps` + 1 states, evenly spaced in time."""
    moments, places = even_moments(journey, steps)
    paths = journey.paths(sampling, sources, places)
    return [
        CellState(time, partial(journey.target.decode, cells))
        for time, cells in zip(moments.tolist(), paths, strict=True)
    ]


def even_moments(journey: Journey, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """`steps` + 1 times in the units of the data, and their places among the model's times."""
    times = [codec.time for codec in codecs_in_time(journey.model.codecs)]
    numbers, observed = clock(times), np.arange(len(times))
    numbers = observed if numbers is None else numbers
    first, last = np.interp([journey.start, journey.end], observed, numbers)
    moments = np.linspace(first, last, steps + 1)
    places = np.interp(moments, np.sort(numbers), numbers.argsort())
    places[[0, -1]] = journey.start, journey.end
    return moments, places

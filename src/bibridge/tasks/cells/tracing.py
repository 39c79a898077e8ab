"""The states of cells along one path each, in biological time."""

from functools import partial

import numpy as np

from bibridge.modalities.cell.codec import codecs_in_time
from bibridge.modalities.cell.times import clock
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.trajectories import Trajectory
from bibridge.tasks.states import CellState


def trace_cells(trajectory: Trajectory, sampling: Sampling, sources: Sources, steps: int) -> list[CellState]:
    """`steps` + 1 states, evenly spaced in time."""
    moments, places = even_moments(trajectory, steps)
    paths = trajectory.paths(sampling, sources, places)
    return [
        CellState(time, partial(trajectory.target.decode, cells))
        for time, cells in zip(moments.tolist(), paths, strict=True)
    ]


def even_moments(trajectory: Trajectory, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """`steps` + 1 times in the units of the data, and their places among the model's times."""
    times = [codec.time for codec in codecs_in_time(trajectory.model.codecs)]
    numbers, observed = clock(times), np.arange(len(times))
    numbers = observed if numbers is None else numbers
    first, last = np.interp([trajectory.start, trajectory.end], observed, numbers)
    moments = np.linspace(first, last, steps + 1)
    places = np.interp(moments, np.sort(numbers), numbers.argsort())
    places[[0, -1]] = trajectory.start, trajectory.end
    return moments, places

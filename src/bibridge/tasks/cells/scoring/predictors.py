"""Ways of carrying cells to the other time that are scored alike: a model, and baselines without a network."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count as counting
from typing import NamedTuple

import numpy as np
import torch

from bibridge.core.direction import Direction
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.pairing.transport_plans import transport_partners
from bibridge.tasks.cells.timepoints import Cells
from bibridge.tasks.cells.trajectories import Trajectory

_CALLS_PER_SEED, _CELLS_TO_COMPETE = 4, 1000


class SourceCells(NamedTuple):
    """Every array has one entry a cell."""

    endpoints: np.ndarray
    contexts: np.ndarray | None
    groups: np.ndarray

    @classmethod
    def of(cls, cells: Cells, places: np.ndarray) -> "SourceCells":
        contexts = None if cells.contexts is None else cells.contexts[places]
        return cls(cells.endpoints[places], contexts, cells.groups[places])

    def at(self, endpoints: np.ndarray) -> "SourceCells":
        return self._replace(endpoints=endpoints)

    @property
    def sources(self) -> Sources:
        contexts = None if self.contexts is None else torch.from_numpy(self.contexts)
        return Sources(torch.from_numpy(self.endpoints), contexts=contexts)


Predictor = Callable[[SourceCells, Direction], np.ndarray]
"""Gives a cell of the other time for each source, with fresh noise at each call."""


def model_predictor(trajectories: Callable[[Direction], Trajectory], sampling: Sampling) -> Predictor:
    """`trajectories` gives the trajectory in a direction, or refuses one that the model did not learn."""
    seeds = counting(_CALLS_PER_SEED * sampling.seed)

    def cross(cells: SourceCells, direction: Direction) -> np.ndarray:
        # With one seed, the way back would repeat the noise of the way out.
        batches = trajectories(direction).targets(replace(sampling, seed=next(seeds)), cells.sources, 1)
        return torch.cat([targets[:, 0].float().cpu() for _, targets in batches]).numpy()

    return cross


def transported(
    cells: SourceCells, source: Cells, target: Cells, count: int, random: np.random.Generator
) -> np.ndarray:
    """(cells, count): places in `target`, by optimal transport within each group that `target` has.

    Cells of `source` take part too. Without them, a few sources would have to cover the whole population.
    """
    partners = np.empty((len(cells.groups), count), np.int64)
    for group in np.unique(cells.groups):
        own = np.flatnonzero(cells.groups == group)
        # SourceCells that repeat, as those of a clone's pairs do, must not crowd out the rest.
        distinct, copies = np.unique(cells.endpoints[own], axis=0, return_inverse=True)
        rivals, ends = (_of_group(side, group) for side in (source, target))
        rivals = random.permutation(rivals)[: max(0, _CELLS_TO_COMPETE - len(distinct))]
        starts, wanted = np.r_[distinct, source.endpoints[rivals]], count * np.bincount(copies.ravel()).max()
        drawn = transport_partners(starts, target.endpoints[ends], wanted, random)
        columns = random.integers(wanted // count, size=(len(own), 1)) * count + np.arange(count)
        partners[own] = ends[drawn[copies.reshape(-1, 1), columns]]
    return partners


def _of_group(cells: Cells, group: int) -> np.ndarray:
    """All the cells, if none is of the group."""
    return np.flatnonzero((cells.groups == group) | (group not in cells.groups))

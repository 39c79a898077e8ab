"""Cells on a plane, each of which can be followed to its sampled relatives of another time."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bibridge.core.direction import Direction
from bibridge.modalities.cell.codec import codecs_in_time
from bibridge.modalities.cell.conditions import find
from bibridge.modalities.cell.embedding_space import EmbeddingSpace
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.obs import Categories, read_categories, read_labels
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, refusal
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import NO_CONTEXT, Sources
from bibridge.tasks.cells.fates.handoff import own_colours, scanpy_colours
from bibridge.tasks.cells.fates.plots import Embedding, require_basis
from bibridge.tasks.cells.sources import distances_from_training, sources_at
from bibridge.tasks.cells.trajectories import Trajectory

_STEPS_IN_TIME = range(20, 41)
_MOST_SIMULATED = 600


@dataclass(frozen=True)
class Relatives:
    trajectory: Trajectory
    moments: np.ndarray
    """In the units of the data, evenly from the cell's own time."""
    positions: np.ndarray
    """The same, as places among the model's times."""
    places: np.ndarray
    """(moments, count, 2) on the map."""
    types: list[str]
    """What each path ends as."""
    probabilities: dict[str, float]
    """As `Pipeline.fates` gives them for this cell alone."""


class CellMap(ABC):
    """Each array has an entry for every cell."""

    names: list[str]
    """No two are alike."""
    times: Categories
    types: Categories
    """The model's last time names its types first, so that they have the colours of the plots of fates."""
    colours: list[str]
    """Of the types."""
    places: np.ndarray
    about: str

    def __init__(self, model: BridgeModel) -> None:
        self.model, self.codecs = model, codecs_in_time(model.codecs)
        self._known_types = list(
            dict.fromkeys(name for each in self.codecs[::-1] for name in each.label_names)
        )
        self.conditions = self.codecs[-1].conditions

    @abstractmethod
    def _source(self, cell: int, trajectory: Trajectory) -> Sources: ...

    @abstractmethod
    def _placed(self, endpoints: Tensor) -> np.ndarray: ...

    def starting_times(self, direction: Direction) -> list[int]:
        """Those of `times` whose cells can go that way. The cells of -1, which have no time, start at the end."""
        return [
            time
            for time in np.unique(self.times.ids).tolist()
            if not refusal(lambda time=time: self._trajectory(time, direction, None))  # type: ignore[misc]
        ]

    def follow(
        self, sampling: Sampling, name: str, direction: Direction, to: str | None, count: int
    ) -> Relatives:
        """`to` is a time, or a screen's condition."""
        if name not in self.names:
            raise BibridgeError(
                f"No cell is named {name!r}. Choose one from the list, or click one on the map."
            )
        cell = self.names.index(name)
        trajectory = self._trajectory(int(self.times.ids[cell]), direction, to)
        source = self._source(cell, trajectory)
        fates, population = trajectory.target.type_names, trajectory.target.population
        ((_, targets),) = trajectory.targets(sampling, source, count, stratified=True)
        chances = population.probabilities(targets[0]).mean(0).tolist()

        # The slider should be able to stop at the observed times.
        steps = max(_STEPS_IN_TIME, key=lambda steps: _are_whole(trajectory.even_moments(steps)[1]).sum())
        moments, positions = trajectory.even_moments(steps)
        positions = np.where(_are_whole(positions), positions.round(), positions)
        paths = trajectory.paths(
            replace(sampling, checks_sources=False), self._repeated(source, count), positions
        )
        places = self._placed(paths.flatten(0, 1)).reshape(len(moments), count, 2)
        places[0] = self.places[cell]
        types = [fates[fate] for fate in population.probabilities(paths[-1]).argmax(-1).tolist()]
        return Relatives(
            trajectory, moments, positions, places, types, dict(zip(fates, chances, strict=True))
        )

    def _trajectory(self, time: int, direction: Direction, to_time: str | None) -> Trajectory:
        own = self.times.names[time] if time >= 0 else None
        if self.conditions:
            is_control = own is None or find([self.codecs[0].time], own) is not None
            if is_control != (direction is Direction.FORWARD):
                raise BibridgeError(
                    f"This cell is {'a' if is_control else 'no'} control. Choose another cell."
                )
            return Trajectory.of(
                self.model, direction, to=(to_time or self.conditions.names[0]) if is_control else own
            )
        beyond = "a later" if direction is Direction.FORWARD else "an earlier"
        wrong_way = f"This cell is of time {own}. Choose another cell, or {beyond} time."
        if refusal(lambda: Trajectory.of(self.model, direction, own, to_time)):
            raise BibridgeError(wrong_way)
        if (trajectory := Trajectory.of(self.model, direction, own, to_time)).direction is not direction:
            raise BibridgeError(wrong_way)
        return trajectory

    def _repeated(self, source: Sources, count: int) -> Sources:
        """Where the cell's context is not known, its copies take each in turn."""
        contexts = source.contexts
        if contexts is not None:
            in_turn = torch.arange(count) % len(self.codecs[0].context_names)
            contexts = torch.where(contexts == NO_CONTEXT, in_turn, contexts)
        return Sources(source.endpoints.expand(count, -1), contexts=contexts)


class SimulatedCells(CellMap):
    """Drawn from the model's clusters, on its own 2-D embedding or else on their first two principal axes."""

    def __init__(self, model: BridgeModel) -> None:
        super().__init__(model)
        codecs, known = self.codecs, self._known_types
        examples = [codec.population.examples(codec.label_names, known) for codec in codecs]
        cells, types = (
            np.concatenate([each[:_MOST_SIMULATED] for each in side]) for side in zip(*examples, strict=True)
        )
        self._endpoints = torch.from_numpy(cells)
        self.times = Categories(
            np.arange(len(codecs)).repeat(_MOST_SIMULATED), [codec.time for codec in codecs]
        )
        self.types, self.colours = Categories(types, known), own_colours(len(known))
        self.names = [f"simulated {number + 1}" for number in range(len(cells))]

        space = codecs[0].space
        rep = space.rep if isinstance(space, EmbeddingSpace) and len(space.columns) == 2 else None
        self._centre = self._endpoints.double().mean(0)
        axes = torch.linalg.svd(self._endpoints - self._centre, full_matrices=False).Vh[:2]
        self._axes = None if rep else nn.functional.pad(axes.T, (0, 2 - len(axes)))
        self.places = self._placed(self._endpoints)
        self.about = (
            f"Cells simulated from clusters of the training data, on {rep or 'their first two principal axes'}. "
            "A model holds no real cell. To see yours, start the studio with --data."
        )

    def _source(self, cell: int, trajectory: Trajectory) -> Sources:
        contexts = torch.tensor([NO_CONTEXT]) if trajectory.source.context_key else None
        return Sources(self._endpoints[cell, None], [self.names[cell]], contexts)

    def _placed(self, endpoints: Tensor) -> np.ndarray:
        if self._axes is None:
            return self.codecs[0].decode(endpoints)
        return ((endpoints - self._centre) @ self._axes).numpy()


class UsersCells(CellMap):
    """All of an AnnData, on one of its embeddings."""

    def __init__(self, model: BridgeModel, adata: Any, basis: str | None) -> None:
        super().__init__(model)
        require_basis(adata, basis)
        if not adata.n_obs:
            raise BibridgeError("There are no cells to explore. Check how they were selected.")
        codec, rows, expression = self.codecs[0], np.arange(adata.n_obs), "auto"
        if isinstance(codec.space, GeneSpace):
            # One cell says too little of whether the matrix is logged.
            expression = codec.space.judge_scale(codec.space.expression_of(adata, None), rows)
        self._adata, self._reading = adata, dict[str, Any](expression=expression, layer=None)
        self._embedding = embedding = Embedding.of(adata, codec, basis, self._reading)
        endpoints = (
            embedding.endpoints if embedding.basis else torch.from_numpy(codec.store(adata, **self._reading))
        )
        self.places = embedding.of_cells(rows, endpoints)
        self.names = _distinct([*map(str, adata.obs_names)])
        self.about = f"Your cells, on {embedding.name}."

        none, key = Categories(np.full(adata.n_obs, -1), []), codec.label_key
        has_times = codec.time_key in adata.obs
        self.times = read_categories(adata, codec.time_key, "--time-key") if has_times else none
        self.types = (read_labels(adata, key) if key and key in adata.obs else none).of(
            rows, self._known_types
        )
        self.colours = scanpy_colours(adata, key, self.types.names) or own_colours(len(self.types.names))

    def _source(self, cell: int, trajectory: Trajectory) -> Sources:
        source = sources_at(trajectory.source, self._adata, np.array([cell]), self._reading)
        distances_from_training(trajectory.source, self._adata, source, self._reading)
        return source

    def _placed(self, endpoints: Tensor) -> np.ndarray:
        return self._embedding.of_states(endpoints)


def _distinct(names: list[str]) -> list[str]:
    """Samples that were joined often share barcodes."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in map(str.strip, names):
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _are_whole(positions: np.ndarray) -> np.ndarray:
    return np.isclose(positions, positions.round())

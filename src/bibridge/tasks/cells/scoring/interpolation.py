"""Scoring a time that a model never saw, beside straight lines between transport partners."""

import numpy as np

from bibridge.core.direction import Direction
from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.conclusions import Question
from bibridge.evaluation.results import Result
from bibridge.evaluation.scatter_plots import Plane
from bibridge.evaluation.scorer import EndpointScorer
from bibridge.modalities.cell.times import place_among, rows_of
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.scoring.energy import ENERGY, energy_terms
from bibridge.tasks.cells.scoring.predictors import SourceCells, model_predictor, transported
from bibridge.tasks.cells.trajectories import Trajectory

_MOST_CELLS = 2000


class InterpolationScorer(EndpointScorer):
    kind, resampled, metrics = "cells", "cells", (ENERGY,)

    def __init__(self, name: str, data: CellData, time: str, seed: int) -> None:
        super().__init__(name, np.array(["test"]), "test", 1, seed)
        settings, random = data.settings, np.random.default_rng(0)
        place = place_among(settings.observed_times, time, "--leave-out")
        if not place % 1:
            raise BibridgeError(
                f"These models were trained on {time}. Give --leave-out a time between two of theirs."
            )
        self._time, self._share, self._scale = time, place % 1, data.all_late.codec.space.projection.unit
        self._ends = early, late = data.timepoints[int(place) : int(place) + 2]
        rows = random.permutation(rows_of(data.adata, settings, time, "--leave-out"))[:_MOST_CELLS]
        self._real = early.codec.store(data.adata, rows)
        self._sources = SourceCells.of(early, random.permutation(len(early))[:_MOST_CELLS])
        if min(len(rows), len(early)) < 2:
            raise BibridgeError(f"Scoring needs two cells each of {time} and of {early.codec.time}.")
        self.units, self.extent = len(rows), f"{len(rows):,} cells of {settings.key} {time}"
        self.questions = [
            Question(f"Does it predict the cells of {time}, which it never saw?", ENERGY.key, "cells")
        ]
        self.planes = {"late": Plane(f"Real and interpolated cells of time {time}", self._real, self._real)}
        self.settings |= {"leave_out": time, "times": [early.codec.time, late.codec.time]}
        self.notes.append(
            f"Cells of {early.codec.time} are carried part of the way to {late.codec.time} by a model that was "
            f"trained without {time}. Distances are in the data's units, within the {data.space_name}."
        )

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        trajectory = Trajectory.of(sampling.model, Direction.FORWARD, self._ends[0].codec.time, self._time)
        self._score(result, model_predictor(lambda _: trajectory, sampling)(self._sources, Direction.FORWARD))

    def score_baselines(self) -> list[Result]:
        early, late = (cells[cells.splits == "train"] for cells in self._ends)
        starts, random = self._sources.endpoints, np.random.default_rng(self.seed % 2**63)
        ends = late.endpoints[transported(self._sources, early, late, 1, random)[:, 0]]
        lines = Result("straight lines", {"method": "Straight lines between partners by optimal transport"})
        return [
            self._score(lines, starts + self._share * (ends - starts)),
            self._score(Result("identity", {"method": "The cells of the time before"}), starts),
        ]

    def _score(self, result: Result, made: np.ndarray) -> Result:
        result.scores[ENERGY.key] = bootstrap(self._scale * energy_terms(made, self._real))
        result.examples["late"] = self.planes["late"].place(made)
        return result

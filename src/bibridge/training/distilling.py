"""Teaching a student to end where its teacher's ODE ends, with the teacher's guidance folded in."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate
from bibridge.core.noise import RecordedNoise, SeededNoise
from bibridge.core.steppers import stepper_for
from bibridge.data.batches import Batch
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.finish import Finish
from bibridge.model.predictor import NetworkPredictor, Query
from bibridge.model.student import STAGES, Student
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling
from bibridge.training.objective import CRITIC, FINISH, Objective

_UNDECIDED = (0.75, 0.28, 0.13, 0.05)
"""For each stage: the share of a target's variance that the teacher has yet to settle at its noise level."""
_PROFILE_STEPS, _TEACHER_STEPS = 24, 10
_LEAST_DROP = 0.4
"""Of the log noise level from stage to stage, since that is all that tells the stages apart."""
_LATE_SHARE = 4
"""The last two stages begin nearly right, and learn from one row in this many."""
_SMALL_ERROR = 1e-4
_FINISHED_STAGES = 2


def require_teacher(model: BridgeModel, name: str) -> None:
    if (kind := model.config.transport.kind) != "bridge":
        raise BibridgeError(f"Only a bridge can be distilled, and {name} is a {kind} model.")
    if all(map(model.predictor.sequential, model.predictor.directions)):
        raise BibridgeError(f"{name} only writes captions word by word, which has no path to shorten.")


def with_student(teacher: BridgeModel, recipe: Recipe, batch: Batch, name: str) -> BridgeModel:
    """The student begins as a copy, with stages where the teacher settles the targets of `batch`."""
    config = teacher.config.model_copy(update={"sampling": recipe.sampling, "distilled": True})
    own = {key: value for key, value in teacher.history.items() if not key.startswith("distill")}
    history = own | {"distilled_from": name, "distilling_recipe": recipe.recorded()}
    model = BridgeModel(config, teacher.codecs, teacher.task, history).to(batch.x0.device)
    student, weights = model.student, teacher.predictor.state_dict()
    assert student is not None
    model.predictor.load_state_dict(weights)
    student.load_state_dict(weights, strict=False)
    for part in (model.predictor, *model.codecs):
        part.eval().requires_grad_(False)
    noise = SeededNoise(0, torch.arange(len(batch)), "levels")
    for query in _queries(model, batch, recipe, noise):
        levels = _stage_levels(model, query, _draw(model, query, noise))
        student.levels[list(Direction).index(query.direction)] = student.levels.new_tensor(levels)
    return model


class Distilling(Objective):
    """Needs only the sources of a batch."""

    predictor: Student

    def __init__(
        self,
        student: NetworkPredictor,
        model: BridgeModel,
        recipe: Recipe,
        finishes: Mapping[Direction, Finish],
    ) -> None:
        super().__init__(student, model.codecs, recipe, codecs_learn=False, finishes=finishes)
        self._models = [model]  # In a list, since the teacher is not ours to train or to save.

    @property
    def suits_graphs(self) -> bool:
        return False

    def counts(self, batch: Batch) -> dict[str, float]:
        terms = [*map(str, self.predictor.distilled), *([FINISH, CRITIC] if self.finishing else [])]
        return dict.fromkeys(terms, float(len(batch)))

    def forward(self, batch: Batch, noise: SeededNoise) -> dict[str, Tensor]:
        sums: dict[str, Tensor] = defaultdict(lambda: batch.x0.new_zeros((), dtype=torch.float32))
        for query in _queries(self._models[0], batch, self.recipe, noise):
            z, is_late = _draw(self._models[0], query, noise), noise.uniform() < 1 / _LATE_SHARE
            goal = _teacher_path(self._models[0], query, z, _TEACHER_STEPS)[-1][1]
            estimate, total = torch.zeros_like(z), z.new_zeros(())
            for stage in range(STAGES):
                if stage == 2:
                    if not len(rows := is_late.nonzero()[:, 0].to(z.device)):
                        break
                    query, estimate, z, goal = _rows_of(query, rows), estimate[rows], z[rows], goal[rows]
                estimate = self.predictor.stage(stage, query, estimate.detach(), z)
                # The root keeps rows near a fork of the ODE, which no student can get right, from drowning the rest.
                total = total + ((estimate - goal).square().flatten(1).mean(1) + _SMALL_ERROR).sqrt().sum()
                if query.direction in self.finishing and stage < _FINISHED_STAGES:
                    level = self.predictor.levels[list(Direction).index(query.direction), stage].cpu()
                    self.add_finish(
                        sums, query.direction, estimate, goal, query.state, level.expand(len(z)), noise
                    )
            sums[str(query.direction)] = total
        return dict(sums)


def _queries(model: BridgeModel, batch: Batch, recipe: Recipe, noise: SeededNoise) -> Iterator[Query]:
    """One for each distilled direction, with the sources as both its state and its condition."""
    assert model.student is not None
    for direction in model.student.distilled:
        codec, stored = direction.order(*model.codecs)[0], direction.order(batch.x0, batch.x1)[0]
        sources = codec.as_source(stored, codec.endpoint(stored), recipe.train.jitter, noise)
        features = direction.order(batch.x0_features, batch.x1_features)[0]
        features = features.float() if features is not None and direction in model.student.encoded else None
        label = batch.label if model.config.network.labels else None
        yield Query(sources, torch.empty(0), direction, sources, label=label, features=features)


def _draw(model: BridgeModel, query: Query, noise: SeededNoise) -> Tensor:
    """With as much noise as the teacher samples with, or the student would learn a speckle that it avoids."""
    return model.config.sampling.noise_scale * noise.normal(query.state)


def _rows_of(query: Query, rows: Tensor) -> Query:
    label, features = (part if part is None else part[rows] for part in (query.label, query.features))
    return replace(
        query, state=query.state[rows], condition=query.state[rows], label=label, features=features
    )


@torch.no_grad()
def _teacher_path(model: BridgeModel, query: Query, z: Tensor, steps: int) -> list[tuple[Tensor, Tensor]]:
    """The time and the expected target at each step of the ODE that begins with `z`. The last is its end."""
    sampling, path = Sampling.of(model, sampler="multistep", steps=steps), []
    grid = sampling.grid(query.direction)
    predictor = sampling.crossing_predictor(grid, query.label, query.features)

    def recording(state: Tensor, t: Tensor, direction: Direction, condition: Tensor | None) -> Tensor:
        path.append((t, predictor(state, t, direction, condition)))
        return path[-1][1]

    stepper = stepper_for(model.transport, "multistep")
    integrate(recording, query.state, grid, stepper, RecordedNoise([z]), query.state)
    return path


def _stage_levels(model: BridgeModel, query: Query, z: Tensor) -> list[float]:
    """Falling log noise levels, from how far the teacher's expected target still is from its last."""
    times, targets = zip(*_teacher_path(model, query, z, _PROFILE_STEPS), strict=True)
    errors = np.array([float((target - targets[-1]).square().mean()) for target in targets])
    undecided = np.minimum.accumulate(errors[1:] / max(errors[0], math.ulp(1)))
    levels = model.transport.given_source(torch.stack(times[1:]), query.direction).noise_level.log().numpy()
    found = np.interp(_UNDECIDED, undecided[::-1], levels[::-1]).tolist()
    for stage, following in pairwise(range(STAGES)):
        found[following] = min(found[following], found[stage] - _LEAST_DROP)
    return found

"""A copy of a model's predictor that reaches the end of its teacher's path in a few evaluations."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from bibridge.core.direction import Direction
from bibridge.core.times import time_at_log_noise
from bibridge.model.predictor import NetworkPredictor, Query

STAGES = 4
# AdamW moves a weight by about the learning rate a step, and a run may have only hundreds.
_GAIN_SPEED = 8.0


class Student(NetworkPredictor):
    """Given its source, the bridge's ODE maps one draw z to one target, and every stage estimates that target.

    A stage sees the estimate of the stage before under the same z, at a lower noise level, and so adds finer
    detail. The first sees z alone. Since z is known to all, none has to average over outcomes, which is what
    takes the spread from a teacher's own few steps.
    """

    levels: Tensor
    """(directions, STAGES): the log noise level of each stage."""

    def add_stages(self) -> "Student":
        self.register_buffer("levels", torch.zeros(len(Direction), STAGES))
        self.gains = nn.Parameter(torch.zeros(len(Direction), STAGES))
        return self

    @property
    def distilled(self) -> list[Direction]:
        """A sequential head has no path to shorten."""
        return [direction for direction in self.directions if self.sequential(direction) is None]

    def stage(self, stage: int, query: Query, earlier: Tensor, z: Tensor) -> Tensor:
        """The next estimate (B, ...) after the `earlier` one. The state and time of `query` are not read."""
        direction, side = query.direction, list(Direction).index(query.direction)
        assert query.condition is not None
        t = time_at_log_noise(self.levels[side, stage, None].cpu().double(), self.transport, direction)[0]
        z = z * (_GAIN_SPEED * self.gains[side, stage]).exp()
        state = self.transport.draw(query.condition, earlier, t, direction, z)
        return self.expected(replace(query, state=state, t=t))

    def estimates(self, query: Query, z: Tensor, stages: int) -> Iterator[Tensor]:
        estimate = torch.zeros_like(z)
        for stage in range(stages):
            yield (estimate := self.stage(stage, query, estimate.detach(), z))

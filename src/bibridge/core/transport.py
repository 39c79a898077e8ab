"""A transport says how a start, a target and noise make the state at time t. BIT's is `BrownianBridge`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.noise import Noise
from bibridge.core.schedules import Schedule


class Mixture(NamedTuple):
    """state = start * (the start) + target * (the target) + noise * N(0, I)."""

    start: Tensor
    target: Tensor
    noise: Tensor

    @property
    def noise_level(self) -> Tensor:
        """sigma in (state - start * the start) / target = the target + sigma N(0, I)."""
        return torch.where(self.target > 0, self.noise / self.target, torch.inf)


class RawOutput(NamedTuple):
    """The authors' network output for a transport: expected target = state * x + output * (the output).

    Their loss is `loss_weight` times the squared error of that expected target.
    """

    state: Tensor
    output: Tensor
    loss_weight: Tensor


class Transport(ABC):
    """Times are float64, of shape () or (B,). States are (B, ...)."""

    samplers: ClassVar[tuple[str, ...]]
    conditioned: ClassVar[bool] = True
    """Whether the network is shown the source."""

    @abstractmethod
    def mixture(self, t: Tensor, direction: Direction) -> Mixture: ...

    @abstractmethod
    def raw_output(self, t: Tensor, direction: Direction) -> RawOutput: ...

    def start(self, source: Tensor, noise: Noise) -> Tensor:
        """The state that a path from this source begins in."""
        return source

    def network_inputs(self, t: Tensor, direction: Direction) -> tuple[Tensor, Direction]:
        """The time and the direction that the authors tell their network."""
        return t, direction

    def uniform_grid(self, direction: Direction, steps: int) -> Tensor:
        return direction.progress(torch.linspace(0, 1, steps + 1, dtype=torch.float64))

    def draw(self, start: Tensor, target: Tensor, t: Tensor, direction: Direction, z: Tensor) -> Tensor:
        """The state at time t (Eq. 14), for the standard normal draw z."""
        a, b, c = (per_row(weight, target) for weight in self.mixture(t, direction))
        return a * start + b * target + c * z

    def without_source(self, t: Tensor, direction: Direction) -> Mixture:
        """The mixture as seen by one who does not know the start, and takes it for unit noise."""
        a, b, c = self.mixture(t, direction)
        return Mixture(torch.zeros_like(a), b, torch.hypot(a, c))

    def given_source(self, t: Tensor, direction: Direction) -> Mixture:
        """The mixture as seen by one who knows the source. Its first weight is the source's."""
        return self.without_source(t, direction)


@dataclass(frozen=True)
class BrownianBridge(Transport):
    """BIT: Brownian motion pinned to the two sides of a pair (section 3)."""

    schedule: Schedule
    samplers = ("euler", "bridge", "multistep", "probability-flow")

    def spent_and_left(self, t: Tensor, direction: Direction) -> tuple[Tensor, Tensor]:
        """The variance since the start and until the target: C(0, t) and C(t, 1), going forward."""
        return direction.order(self.schedule.variance(0.0, t), self.schedule.variance(t, 1.0))

    def mixture(self, t: Tensor, direction: Direction) -> Mixture:
        # Eq. 39. The product form of the variance cannot round below zero.
        spent, left = self.spent_and_left(t, direction)
        total = spent + left
        return Mixture(left / total, spent / total, (spent * left / total).sqrt())

    def given_source(self, t: Tensor, direction: Direction) -> Mixture:
        return self.mixture(t, direction)

    def score(self, state: Tensor, target: Tensor, t: Tensor, direction: Direction) -> Tensor:
        """The regression target of Eqs. 6 and 8. Given the expected target, it is the drift over sigma^2."""
        return (target - state) / per_row(self.spent_and_left(t, direction)[1], state)

    def raw_output(self, t: Tensor, direction: Direction) -> RawOutput:
        # The output is the score, and the authors' w(t) is the variance left.
        left = self.spent_and_left(t, direction)[1]
        return RawOutput(torch.ones_like(left), left, 1 / left)

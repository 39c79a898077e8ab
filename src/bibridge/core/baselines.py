"""The transports that the paper compares BIT with (section 6, appendix N)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import Noise
from bibridge.core.transport import BrownianBridge, Mixture, RawOutput, Transport


@dataclass(frozen=True)
class NoiseToData(BrownianBridge):
    """The same bridge, from fresh noise. The source is only a condition."""

    def start(self, source: Tensor, noise: Noise) -> Tensor:
        return noise.normal(source)

    def given_source(self, t: Tensor, direction: Direction) -> Mixture:
        return self.without_source(t, direction)


@dataclass(frozen=True)
class ConditionalFlow(Transport):
    """A straight line from the source, perturbed once, with a velocity field per direction."""

    source_noise: float = 0.0
    samplers = ("euler",)

    def start(self, source: Tensor, noise: Noise) -> Tensor:
        return source + self.source_noise * noise.normal(source) if self.source_noise else source

    def mixture(self, t: Tensor, direction: Direction) -> Mixture:
        progress = direction.progress(t)
        return Mixture(1 - progress, progress, torch.zeros_like(t))

    def network_inputs(self, t: Tensor, direction: Direction) -> tuple[Tensor, Direction]:
        return direction.progress(t), direction

    def raw_output(self, t: Tensor, direction: Direction) -> RawOutput:
        # The output is target - start, under an unweighted squared error.
        left = 1 - direction.progress(t)
        return RawOutput(torch.ones_like(t), left, left**-2)


@dataclass(frozen=True)
class Flow(ConditionalFlow):
    """Rectified flow: one unconditional field x1 - x0, followed either way (Algorithm 4)."""

    conditioned = False

    def network_inputs(self, t: Tensor, direction: Direction) -> tuple[Tensor, Direction]:
        return t, Direction.FORWARD

    def raw_output(self, t: Tensor, direction: Direction) -> RawOutput:
        raw = super().raw_output(t, direction)
        return raw if direction is Direction.FORWARD else raw._replace(output=-raw.output)


@dataclass(frozen=True)
class Diffusion(Transport):
    """The noise-to-data baseline for cells: x = sqrt(1 - s^2) target + s noise, sampled by DDIM."""

    samplers = ("euler",)
    LARGEST_TRAINED = 0.999
    FIRST_SAMPLED = 0.99

    def _noise_share(self, t: Tensor, direction: Direction) -> Tensor:
        return (1 - direction.progress(t)).clamp(max=self.LARGEST_TRAINED)

    def start(self, source: Tensor, noise: Noise) -> Tensor:
        return noise.normal(source)

    def mixture(self, t: Tensor, direction: Direction) -> Mixture:
        share = self._noise_share(t, direction)
        return Mixture(share, (1 - share**2).sqrt(), torch.zeros_like(t))

    def network_inputs(self, t: Tensor, direction: Direction) -> tuple[Tensor, Direction]:
        return self._noise_share(t, direction), direction

    def raw_output(self, t: Tensor, direction: Direction) -> RawOutput:
        # The output is the noise, under an unweighted squared error.
        share, signal, _ = self.mixture(t, direction)
        return RawOutput(1 / signal, -share / signal, (signal / share) ** 2)

    def uniform_grid(self, direction: Direction, steps: int) -> Tensor:
        return direction.progress(torch.linspace(1 - self.FIRST_SAMPLED, 1, steps + 1, dtype=torch.float64))


@dataclass(frozen=True)
class Regression(Transport):
    """Endpoint regression: one pass from the source to the mean target."""

    samplers = ("euler",)

    def mixture(self, t: Tensor, direction: Direction) -> Mixture:
        arrived = (direction.progress(t) == 1).double()
        return Mixture(1 - arrived, arrived, torch.zeros_like(t))

    def network_inputs(self, t: Tensor, direction: Direction) -> tuple[Tensor, Direction]:
        return torch.zeros_like(t), direction

    def raw_output(self, t: Tensor, direction: Direction) -> RawOutput:
        return RawOutput(torch.zeros_like(t), torch.ones_like(t), torch.ones_like(t))

    def uniform_grid(self, direction: Direction, steps: int) -> Tensor:
        return super().uniform_grid(direction, 1)

"""Choosing times by their noise level, for training and for sampling."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.transport import Transport


@dataclass(frozen=True)
class TrainingTimes:
    """Where along the bridge to train. `mean` and `std` are of logit(t), or of the log noise level."""

    kind: str
    mean: float
    std: float
    margin: float
    at_source: float = 0.0
    """The share of noise-level times that are the source's own, where the network is a plain regression."""

    def draw(self, quantiles: Tensor, keep: Tensor, transport: Transport, direction: Direction) -> Tensor:
        """(B,) float64, for uniform `quantiles` and the rows that `keep` their source."""
        if self.kind == "logit-normal":
            return logit_normal_times(quantiles, self.mean, self.std, self.margin)
        uniform = uniform_times(quantiles, self.margin)
        if self.kind == "uniform":
            return uniform
        spread = (quantiles / (1 - self.at_source)).clamp(max=1)
        by_level = noise_level_times(spread, self.mean, self.std, transport, direction)
        if self.at_source:
            by_level = torch.where(spread < 1, by_level, direction.progress(torch.zeros_like(by_level)))
        # A round trip may turn anywhere, so the state-only drift needs the whole interval.
        return torch.where(keep, by_level, uniform)


def uniform_times(quantiles: Tensor, margin: float) -> Tensor:
    """Uniform on [margin, 1 - margin] (appendix G). `quantiles` are uniform on (0, 1)."""
    return margin + (1 - 2 * margin) * quantiles


def logit_normal_times(quantiles: Tensor, mean: float, std: float, margin: float) -> Tensor:
    """logit(t) is normal (appendix Q)."""
    return torch.sigmoid(mean + std * torch.special.ndtri(quantiles)).clamp(margin, 1 - margin)


def noise_level_times(
    quantiles: Tensor, mean: float, std: float, transport: Transport, direction: Direction
) -> Tensor:
    """The log of the noise level is normal.

    In many dimensions the state gives the target away almost at once, so uniform times are mostly easy.
    """
    return time_at_log_noise(mean + std * torch.special.ndtri(quantiles), transport, direction)


def noise_level_grid(
    transport: Transport, direction: Direction, steps: int, largest: float, smallest: float
) -> Tensor:
    """(steps + 1,) times: the source, noise levels evenly spaced in their log, and the target."""
    # A few steps cannot cover the whole range, and the small levels matter least.
    log_smallest = max(math.log(smallest), math.log(largest) - 1.25 * (steps - 1))
    levels = torch.linspace(math.log(largest), log_smallest, steps - 1, dtype=torch.float64)
    ends = transport.uniform_grid(direction, 1)
    return torch.cat([ends[:1], time_at_log_noise(levels, transport, direction), ends[1:]])


def time_at_log_noise(log_noise: Tensor, transport: Transport, direction: Direction) -> Tensor:
    """Inverts the log noise level given the source, by interpolation. Levels out of reach are clamped."""
    levels, logits = _noise_table(transport, direction, log_noise.device)
    above = torch.searchsorted(levels, log_noise.contiguous()).clamp(1, len(levels) - 1)
    low, high = levels.take(above - 1), levels.take(above)
    share = ((log_noise - low) / (high - low)).nan_to_num(1.0).clamp(0, 1)
    return direction.progress(torch.lerp(logits.take(above - 1), logits.take(above), share).sigmoid())


@lru_cache(maxsize=32)
def _noise_table(transport: Transport, direction: Direction, device: torch.device) -> tuple[Tensor, Tensor]:
    """Rising log noise levels, and the logit of the progress at each. The two are nearly linear."""
    logits = torch.linspace(18, -18, 4001, dtype=torch.float64)
    mixture = transport.given_source(direction.progress(logits.sigmoid()), direction)
    return mixture.noise_level.log().to(device), logits.to(device)


def sampling_grid(
    transport: Transport, direction: Direction, sampler: str, steps: int, largest: float, smallest: float
) -> Tensor:
    """(steps + 1,) times. The multistep solver steps in the log noise level, and the others evenly."""
    if sampler == "multistep":
        return noise_level_grid(transport, direction, steps, largest, smallest)
    return transport.uniform_grid(direction, steps)

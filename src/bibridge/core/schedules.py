"""Volatility schedules of the base process dX = sigma(t) dB (Eq. 3). Times are float64 tensors."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor


class Schedule(ABC):
    @abstractmethod
    def sigma(self, t: Tensor) -> Tensor: ...

    @abstractmethod
    def antiderivative(self, t: Tensor) -> Tensor:
        """Any F with F' = sigma^2."""

    def variance(self, a: Tensor | float, b: Tensor | float) -> Tensor:
        """C(a, b) of Eq. 43, the variance gained between two times, in either order."""
        a, b = torch.as_tensor(a, dtype=torch.float64), torch.as_tensor(b, dtype=torch.float64)
        return (self.antiderivative(b) - self.antiderivative(a)).abs()


@dataclass(frozen=True)
class Uniform(Schedule):
    """sigma(t) = scale, the paper's K."""

    scale: float = 1.0

    def sigma(self, t: Tensor) -> Tensor:
        return torch.full_like(t, self.scale)

    def antiderivative(self, t: Tensor) -> Tensor:
        return self.scale**2 * t


@dataclass(frozen=True)
class Periodic(Schedule):
    """sigma(t) = alpha/2 (1 - cos 2 pi k t) + floor: calm at the data, loud between (appendix G)."""

    alpha: float = 0.95
    cycles: float = 1.0
    floor: float = 0.05

    def sigma(self, t: Tensor) -> Tensor:
        return self.alpha / 2 * (1 - torch.cos(2 * math.pi * self.cycles * t)) + self.floor

    def antiderivative(self, t: Tensor) -> Tensor:
        swing, frequency = self.alpha / 2, 2 * math.pi * self.cycles
        level = swing + self.floor
        return (
            (level**2 + swing**2 / 2) * t
            - 2 * level * swing * torch.sin(frequency * t) / frequency
            + swing**2 * torch.sin(2 * frequency * t) / (4 * frequency)
        )


@dataclass(frozen=True)
class Cosine(Schedule):
    """sigma(t) = alpha/2 (1 + cos pi t) + floor: the second half of a periodic cycle (appendix N)."""

    alpha: float = 0.95
    floor: float = 0.05

    def sigma(self, t: Tensor) -> Tensor:
        return Periodic(self.alpha, 0.5, self.floor).sigma(t - 1)

    def antiderivative(self, t: Tensor) -> Tensor:
        return Periodic(self.alpha, 0.5, self.floor).antiderivative(t - 1)


def named_schedules(volatility: float, cycles: float = 1.0, floor: float = 0.05) -> dict[str, Schedule]:
    return {
        "uniform": Uniform(volatility),
        "periodic": Periodic(volatility, cycles, floor),
        "cosine": Cosine(volatility, floor),
    }

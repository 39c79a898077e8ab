"""The last stage of a run, in which losses other than the squared error make a target look real."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from bibridge.core.noise import SeededNoise


class Finish(nn.Module, ABC):
    """Its weights are a critic's. They belong to the run, and no model folder holds them."""

    begins_at: float
    """The share of the budget that is spent before it."""

    @abstractmethod
    def losses(
        self, made: Tensor, real: Tensor, source: Tensor, log_noise: Tensor, noise: SeededNoise
    ) -> tuple[Tensor, Tensor]:
        """The network's loss (B,) and the critic's (B,), each of which moves only its own weights.

        `made` is the target that is expected from a state at `log_noise` (B,). The others are endpoints (B, ...).
        """

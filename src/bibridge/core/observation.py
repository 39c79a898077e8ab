"""Preconditioning: what a state says of its target, on the scale that a network learns best at.

Take the source out of a state, and the target is left under noise: u = target + sigma z. Input scaling,
output scaling and loss weight then follow Karras et al. 2022.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.transport import Mixture, Transport

_NOISE_LEVELS = (1e-2, 1e4)


class Observation(NamedTuple):
    scaled: Tensor
    """(B, ...) u / sqrt(1 + sigma^2), which has unit variance."""
    noisy: Tensor
    """(B, ...) u."""
    precision: Tensor
    """1 / sigma^2, shaped to multiply the others."""
    log_noise: Tensor
    """() or (B,) float64: ln sigma for one who knows the source, which tells the time."""

    def corrected(self, output: Tensor) -> Tensor:
        """The expected target: that of unit Gaussian data, plus a network's `output` of unit variance."""
        return self.noisy * (self.precision / (1 + self.precision)) + output * (1 + self.precision).rsqrt()

    def losses(self, expected: Tensor, target: Tensor) -> Tensor:
        """(B,): Eq. 6 or 8, weighted so that a network that has learned nothing scores 1 at every time."""
        return ((1 + self.precision) * (expected - target).square()).reshape(len(target), -1).mean(1)


def observe(
    transport: Transport,
    state: Tensor,
    t: Tensor,
    direction: Direction,
    source: Tensor | None,
    keep: Tensor | None = None,
) -> Observation:
    """Without a `source`, or in the rows that do not `keep` (B,) it, the source counts as noise."""
    given = transport.given_source(t, direction)
    seen = given if source is not None else transport.without_source(t, direction)
    if keep is not None:
        without = transport.without_source(t, direction)
        seen = Mixture(*(torch.where(keep, a, b) for a, b in zip(given, without, strict=True)))
    rest = state if source is None else state - per_row(seen.start, state) * source
    # Written so that it is 0 at the source, and not 0 / 0.
    scaled = rest / per_row(torch.hypot(seen.target, seen.noise).clamp(min=1e-6), state)
    sigma = seen.noise_level.clamp(*_NOISE_LEVELS)
    noisy = scaled * per_row((1 + sigma**2).sqrt(), state)
    return Observation(scaled, noisy, per_row(sigma**-2, state), given.noise_level.log())

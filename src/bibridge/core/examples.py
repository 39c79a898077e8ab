"""From a pair to a training example: a time, and the state at that time (Algorithm 3)."""

from typing import NamedTuple

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import SeededNoise
from bibridge.core.times import TrainingTimes
from bibridge.core.transport import Transport


class Example(NamedTuple):
    state: Tensor
    t: Tensor
    """(B,) float64"""
    keep: Tensor
    """(B,): whether the row is shown its source. The others teach the state-only drift."""


def draw_example(
    transport: Transport,
    source: Tensor,
    target: Tensor,
    direction: Direction,
    times: TrainingTimes,
    condition_dropout: float,
    noise: SeededNoise,
    shared: tuple[Tensor, Tensor] | None = None,
    state_only: bool = True,
) -> Example:
    """`shared` is a quantile of time (B,) and a normal draw (B, ...), where both directions use the same.

    Rows that drop their condition have times of their own only if they teach the `state_only` drift.
    """
    quantiles, z = shared or (noise.uniform(), noise.normal(target))
    keep = noise.uniform() >= condition_dropout
    t = times.draw(quantiles, keep if state_only else torch.ones_like(keep), transport, direction)
    return Example(transport.draw(transport.start(source, noise), target, t, direction, z), t, keep)

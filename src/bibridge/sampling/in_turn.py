"""Paths toward a target whose parts cross the bridge one after another."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import Noise
from bibridge.core.transport import BrownianBridge
from bibridge.model.heads import SequentialHead


def states_in_turn(
    bridge: BrownianBridge,
    head: SequentialHead,
    start: Tensor,
    target: Tensor,
    grid: Tensor,
    direction: Direction,
    noise: Noise,
) -> Iterator[Tensor]:
    """The state (B, ...) at every time of `grid`: Eq. 44, with each coordinate on a clock of its own."""

    def variance_left(t: Tensor) -> Tensor:
        own_times = direction.progress(head.progress(target, float(direction.progress(t))).cpu().double())
        return bridge.spent_and_left(own_times, direction)[1].to(target)

    state, left = start, variance_left(grid[0])
    yield state
    for t in grid[1:]:
        left_next = variance_left(t)
        kept = torch.where(left > 0, left_next / left, 0).clamp(max=1)
        state = torch.lerp(target, state, kept) + (left_next * (1 - kept)).sqrt() * noise.normal(state)
        left = left_next
        yield state

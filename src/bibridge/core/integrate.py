"""The one sampling loop."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import Noise
from bibridge.core.predictor import Predictor


@dataclass(frozen=True)
class Step:
    """All that a stepper may use to move `state` from `t` to `t_next`."""

    state: Tensor
    target: Tensor
    """The predictor's expected target."""
    t: Tensor
    t_next: Tensor
    direction: Direction
    condition: Tensor | None
    start: Tensor
    """The state at the first time of the grid."""
    previous: "Step | None"


Stepper = Callable[[Step, Noise], Tensor]


def trace(
    predictor: Predictor,
    state: Tensor,
    grid: Tensor,
    stepper: Stepper,
    noise: Noise,
    condition: Tensor | None = None,
) -> Iterator[Tensor]:
    """Yield the state (B, ...) at every time of `grid`, whose order gives the direction."""
    direction = Direction.FORWARD if grid[-1] > grid[0] else Direction.REVERSE
    start, previous = state, None
    yield state
    for t, t_next in pairwise(grid):
        target = predictor(state, t, direction, condition)
        step = Step(state, target, t, t_next, direction, condition, start, previous)
        state = stepper(step, noise)
        previous = replace(step, previous=None)  # Or the whole path would stay in memory.
        yield state


def integrate(
    predictor: Predictor,
    state: Tensor,
    grid: Tensor,
    stepper: Stepper,
    noise: Noise,
    condition: Tensor | None = None,
) -> Tensor:
    """The state at the last time of `grid`."""
    return deque(trace(predictor, state, grid, stepper, noise, condition), maxlen=1)[0]

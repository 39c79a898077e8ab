"""The states between a text and an image, each read as both."""

from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.states import State


def trace_states(
    sampling: Sampling, source: Tensor, direction: Direction, features: Tensor | None = None
) -> list[State]:
    """One path from `source` (1, ...), in the order that it is travelled."""
    states, model = sampling.path(source, direction, features=features)[:, 0], sampling.model
    readings = zip(
        sampling.grid(direction).tolist(), model.x1.decode(states), model.x0.decode(states), strict=True
    )
    return [State(*reading) for reading in readings]

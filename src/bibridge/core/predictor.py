"""What samplers ask of a model."""

import math
from typing import Protocol

from torch import Tensor

from bibridge.core.direction import Direction


class Predictor(Protocol):
    def __call__(self, state: Tensor, t: Tensor, direction: Direction, condition: Tensor | None) -> Tensor:
        """The expected target (B, ...), given the state (B, ...) at the float64 time t.

        With the source as `condition` it gives the drift of Theorems 1 and 2, and with None the
        state-only drift of Corollaries 13 and 14.
        """


def guided(predictor: Predictor, strength: float) -> Predictor:
    """Section 3.4. The drift is affine in the expected target, so extrapolating either is the same."""

    def predict(state: Tensor, t: Tensor, direction: Direction, condition: Tensor | None) -> Tensor:
        target = predictor(state, t, direction, condition)
        if condition is None:
            return target
        return target + strength * (target - predictor(state, t, direction, None))

    return predict if strength else predictor


def switching(early: Predictor, late: Predictor, at: Tensor) -> Predictor:
    """`early` until the time `at`, and `late` from there on."""

    def predict(state: Tensor, t: Tensor, direction: Direction, condition: Tensor | None) -> Tensor:
        chosen = early if direction.progress(t) < direction.progress(at) else late
        return chosen(state, t, direction, condition)

    return predict


def guided_early(guided_predictor: Predictor, plain: Predictor, grid: Tensor, share: float) -> Predictor:
    """Guidance for the first `share` of the steps of `grid`. Later it changes little, and costs as much."""
    return switching(guided_predictor, plain, at=grid[math.ceil(share * (len(grid) - 1))])

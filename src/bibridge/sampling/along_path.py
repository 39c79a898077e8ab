"""A model's predictor as a sampler uses it: guided, and sharing all the work that it can along a path."""

from functools import partial

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.predictor import guided
from bibridge.model.predictor import NetworkPredictor
from bibridge.networks.base import Memo
from bibridge.runtime.cuda_graphs import Graphed, uses_graphs
from bibridge.runtime.devices import autocast, fast_dtype

# Capturing a graph costs about as much as this many plain evaluations.
_FEWEST_STEPS_FOR_A_GRAPH = 8


class PathPredictor:
    """The `Predictor` protocol. A path begins whenever the direction, the condition or the batch changes."""

    def __init__(
        self, predictor: NetworkPredictor, guidance: float, steps: int, label: Tensor | None = None
    ) -> None:
        self._predictor, self._guidance, self._steps, self._label = predictor, guidance, steps, label
        self._paths = Memo()

    def __call__(self, state: Tensor, t: Tensor, direction: Direction, condition: Tensor | None) -> Tensor:
        def begin() -> Graphed | partial[Tensor]:
            evaluate = partial(
                _evaluate, self._predictor, self._guidance, self._label, Memo(), direction, condition
            )
            graphed = uses_graphs(state.device) and self._steps >= _FEWEST_STEPS_FOR_A_GRAPH
            return Graphed(evaluate, state.device, warm_up=1) if graphed else evaluate

        return self._paths.once(f"{direction} {len(state)}", condition, begin)(state, t)


@torch.no_grad()
def _evaluate(
    predictor: NetworkPredictor,
    guidance: float,
    label: Tensor | None,
    memo: Memo,
    direction: Direction,
    condition: Tensor | None,
    state: Tensor,
    t: Tensor,
) -> Tensor:
    with autocast(state.device, fast_dtype(state.device)):
        # The memo goes by identity, and a graph's input is the same tensor at every step.
        return guided(partial(predictor, label=label, memo=memo), guidance)(state[:], t, direction, condition)

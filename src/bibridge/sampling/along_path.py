"""A model's predictor as a sampler uses it: guided, and sharing all the work that it can along a path."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.predictor import Predictor, guided
from bibridge.model.predictor import NetworkPredictor
from bibridge.networks.base import Memo
from bibridge.runtime.cuda_graphs import Graphed, uses_graphs
from bibridge.runtime.devices import autocast

# Capturing a graph costs about as much as this many plain evaluations.
_FEWEST_STEPS_FOR_A_GRAPH = 8


class PathPredictor:
    """The `Predictor` protocol. A path begins whenever the direction, the condition or the batch changes."""

    def __init__(
        self,
        predictor: NetworkPredictor,
        guidance: float,
        steps: int,
        label: Tensor | None = None,
        features_of: Callable[[Tensor, Direction], Tensor | None] = lambda *_: None,
    ) -> None:
        """`features_of` gives an encoder's features of the sources."""
        self._features_of = features_of
        self._predictor, self._guidance, self._steps, self._label = predictor, guidance, steps, label
        self._paths = Memo()

    def __call__(self, state: Tensor, t: Tensor, direction: Direction, condition: Tensor | None) -> Tensor:
        def begin() -> Graphed | partial[Tensor]:
            features = None if condition is None else self._features_of(condition, direction)
            untold = None
            if condition is not None and self._predictor.knows_source(direction):
                untold = torch.zeros(len(state), dtype=torch.bool, device=state.device)
            predict = _guided(partial(self._predictor, label=self._label), self._guidance, features, untold)
            evaluate = partial(
                _evaluate, predict, self._predictor.fast_dtype(state.device), direction, condition
            )
            graphed = uses_graphs(state.device) and self._steps >= _FEWEST_STEPS_FOR_A_GRAPH
            writes = self._predictor.sequential(direction) or (
                condition is None and self._predictor.knows_source(direction)
            )
            graphed = graphed and not writes
            return Graphed(evaluate, state.device, warm_up=1) if graphed else evaluate

        return self._paths.once(f"{direction} {len(state)}", condition, begin)(state, t)


def _guided(
    network: Callable[..., Tensor], guidance: float, features: Tensor | None, untold: Tensor | None
) -> Predictor:
    own = partial(network, memo=Memo(), features=features)
    if not guidance or (features is None and untold is None):
        return guided(own, guidance)
    # Either way the source's endpoint stays known, so that both estimates see the same noise.
    if untold is None and features is not None:
        blank = partial(network, memo=Memo(), features=torch.zeros_like(features))
    else:
        blank = partial(own, keep=untold)
    return lambda *query: torch.lerp(blank(*query), own(*query), 1 + guidance)


@torch.no_grad()
def _evaluate(
    predict: Predictor,
    dtype: torch.dtype,
    direction: Direction,
    condition: Tensor | None,
    state: Tensor,
    t: Tensor,
) -> Tensor:
    with autocast(state.device, dtype):
        # The memo goes by identity, and a graph's input is the same tensor at every step.
        return predict(state[:], t, direction, condition)

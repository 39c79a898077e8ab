"""The paper's way of sampling, written plainly: a whole pass for each branch of guidance at every step."""

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.predictor import Predictor
from bibridge.model.predictor import NetworkPredictor, Query
from bibridge.runtime.devices import autocast
from bibridge.sampling.sampling import Sampling


def two_passes(predictor: NetworkPredictor, guidance: float) -> Predictor:
    def branch(state: Tensor, t: Tensor, direction: Direction, source: Tensor | None, keep: bool) -> Tensor:
        # As in the authors' code, the null condition is a mask on the embedded source.
        return predictor.expected(Query(state, t, direction, source, None if keep else torch.tensor([False])))

    @torch.no_grad()
    def predict(state: Tensor, t: Tensor, direction: Direction, source: Tensor | None) -> Tensor:
        with autocast(state.device, predictor.fast_dtype(state.device)):
            target = branch(state, t, direction, source, True)
            if not guidance or source is None:
                return target
            return target + guidance * (target - branch(state, t, direction, source, False))

    return predict


class PlainSampling(Sampling):
    def predictor(self, label: Tensor | None = None) -> Predictor:
        return two_passes(self.model.predictor, self.guidance)

"""One path across the bridge, with the two ends that the model sees from each state on it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.sampling.checks import finite
from bibridge.sampling.sampling import Sampling

_MOST_MOMENTS = 21


@dataclass(frozen=True)
class Crossing:
    """Each tensor is (moments, ...), in the order of travel."""

    direction: Direction
    progress: list[float]
    """From 0 at the source to 1 at the target."""
    states: Tensor
    targets: Tensor
    """Expected from the state and the source (Theorems 1 and 2)."""
    sources: Tensor
    recalled: bool
    """Whether `sources` are expected from the state alone (Corollaries 13 and 14), or are the true one throughout."""


def watch_crossing(
    sampling: Sampling, source: Tensor, direction: Direction, features: Tensor | None = None
) -> Crossing:
    """`source` is (1, ...). The states are some of those of `Sampling.path`."""
    model, back = sampling.model, direction.opposite
    path, grid = sampling.path(source, direction, features=features), sampling.grid(direction)
    kept = np.unique(np.linspace(0, len(grid) - 1, _MOST_MOMENTS).round().astype(int)).tolist()
    predict, in_turn = sampling.predictor(features=features), model.predictor.sequential
    # A head that writes in turn has settled on its target before the first step.
    targets = [
        path[-1] if in_turn(direction) else predict(path[i], grid[i], direction, source) for i in kept[:-1]
    ]
    recalled = (
        model.config.transport.kind == "bridge"
        and bool(model.config.state_only)
        and back in model.predictor.directions
        and (not in_turn(back) or model.predictor.knows_source(direction))
    )
    sources = [predict(path[i], grid[i], back, None) if recalled else source for i in kept[1:]]
    ends = finite(torch.cat([*targets, path[-1]])), finite(torch.cat([source, *sources]))
    return Crossing(direction, direction.progress(grid[kept]).tolist(), path[kept, 0], *ends, recalled)

"""One path across the bridge, with the target that the model expects from each state on it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import Noise
from bibridge.core.transport import BrownianBridge
from bibridge.sampling.checks import finite
from bibridge.sampling.sampling import Sampling

_MOST_MOMENTS = 21
_FAINT_NOISE = 0.15
"""The deviation through which a picture of unit variance is plain to see."""


@dataclass(frozen=True)
class Trajectory:
    """Each tensor is (moments, ...), in the order of travel."""

    direction: Direction
    progress: list[float]
    """From 0 at the source to 1 at the target."""
    states: Tensor
    targets: Tensor
    """Expected from the state and the source (Theorems 1 and 2)."""


def sample_trajectory(
    sampling: Sampling, source: Tensor, direction: Direction, features: Tensor | None = None
) -> Trajectory:
    """`source` is (1, ...). The states lie on the path of `Sampling.path`, and closest where x1 leaves the noise."""
    model, bridge = sampling.model, sampling.model.transport
    path, grid = sampling.path(source, direction, features=features), sampling.grid(direction)
    # A head that writes in turn has settled on its target before the first step, and has a clock for each part.
    in_turn = model.predictor.sequential(direction)
    states, times = dict(zip(grid.tolist(), path, strict=True)), grid
    pace = direction.progress(grid)
    if isinstance(bridge, BrownianBridge) and (not in_turn or model.predictor.recalling(direction)):
        states |= _near_x1(bridge, states, sampling.noise(0, 1, "trajectory"))
        times = grid.new_tensor(sorted(states, reverse=direction is Direction.REVERSE))
        noise_level = bridge.mixture(times, Direction.FORWARD).noise_level
        clarity = 1 / (1 + noise_level)
        pace = direction.progress(times) + 2 * (clarity - clarity[0]).abs()
    evenly = torch.linspace(0, float(pace[-1]), _MOST_MOMENTS)
    kept = times if len(times) <= _MOST_MOMENTS else times[(pace[:, None] - evenly).abs().argmin(0).unique()]

    # Between two steps, the model's expectation is that of the earlier one.
    steps = torch.searchsorted(direction.progress(grid), direction.progress(kept), right=True) - 1
    predict = sampling.predictor(features=features)
    expected = {
        step: path[-1]
        if in_turn or step == len(grid) - 1
        else predict(path[step], grid[step], direction, source)
        for step in set(steps.tolist())
    }
    return Trajectory(
        direction,
        direction.progress(kept).tolist(),
        torch.cat([states[t] for t in kept.tolist()]),
        finite(torch.cat([expected[step] for step in steps.tolist()])),
    )


def _near_x1(bridge: BrownianBridge, states: dict[float, Tensor], noise: Noise) -> dict[float, Tensor]:
    """On a volatile bridge, x1 emerges within one step. Given that step's ends, it is a Brownian bridge (Eq. 44)."""
    *_, t, end = sorted(states)
    state, between = states[t], {}

    def variance_left(time: float) -> float:
        return float(bridge.schedule.variance(torch.tensor(time, dtype=torch.float64), end))

    while (left := variance_left(t)) > _FAINT_NOISE**2:
        t = (t + end) / 2
        kept = variance_left(t) / left
        state = torch.lerp(states[end], state, kept) + (left * kept * (1 - kept)) ** 0.5 * noise.normal(state)
        between[t] = state
    return between


def share_of_the_way(progress: float) -> str:
    """With decimals only near an end, where the moments crowd."""
    return f"{progress:.2%}" if 0 < min(progress, 1 - progress) < 0.02 else f"{progress:.0%}"

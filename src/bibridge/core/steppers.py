"""One step of each sampler."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from bibridge.core.integrate import Step, Stepper
from bibridge.core.noise import Noise
from bibridge.core.transport import BrownianBridge, Transport

# In the log noise level. Over a longer step the target's change is mostly fresh noise, and no trend to carry on.
_LONGEST_NOISY_STEP = 1.0


def euler(bridge: BrownianBridge, step: Step, noise: Noise) -> Tensor:
    """Euler-Maruyama (Algorithm 4). As in the paper, the last step adds noise too."""
    variance = _euler_variance(bridge, step)
    score = bridge.score(step.state, step.target, step.t, step.direction)
    return step.state + variance * score + variance**0.5 * noise.normal(step.state)


def pinned(bridge: BrownianBridge, step: Step, noise: Noise) -> Tensor:
    """Eq. 44 toward the expected target. It lands on it exactly, but few steps lose spread."""
    left = float(bridge.spent_and_left(step.t, step.direction)[1])
    left_next = float(bridge.spent_and_left(step.t_next, step.direction)[1])
    mean = torch.lerp(step.target, step.state, left_next / left)
    if left_next == 0:
        return mean
    return mean + (left_next * (left - left_next) / left) ** 0.5 * noise.normal(step.state)


def probability_flow(bridge: BrownianBridge, step: Step, noise: Noise) -> Tensor:
    """The authors' ODE. Paths must first leave their common start, so the first step is noisy."""
    if step.previous is None:
        return euler(bridge, step, noise)
    ahead = bridge.score(step.state, step.target, step.t, step.direction)
    behind = bridge.score(step.state, step.start, step.t, step.direction.opposite)
    return step.state + _euler_variance(bridge, step) / 2 * (ahead - behind)


def multistep(transport: Transport, step: Step, noise: Noise, fresh: float = 0.0) -> Tensor:
    """Second order in the log noise level (DPM-Solver++ 2M, Lu et al. 2022).

    Given its source, the bridge is a variance-exploding diffusion, so that solver carries over exactly.
    `fresh` is how fast new noise replaces the old: 0 is the ODE, and 1 the bridge's own SDE.
    """
    times = torch.stack([step.t if step.previous is None else step.previous.t, step.t, step.t_next])
    last, this = transport.given_source(times, step.direction).noise_level.log().diff().tolist()
    target = step.target
    longest = _LONGEST_NOISY_STEP if fresh else math.inf
    if step.previous is not None and abs(last) < longest and math.isfinite(this):
        target = target + this / (2 * last) * (target - step.previous.target)
    return _keep_noise(transport, step, target, noise, math.exp(fresh * this) if math.isfinite(this) else 1.0)


def first_order(transport: Transport, step: Step, noise: Noise) -> Tensor:
    """Euler's method for a flow, DDIM for a diffusion, and the single jump of a regression."""
    return _keep_noise(transport, step, step.target, noise)


def stepper_for(transport: Transport, sampler: str, fresh_noise: float = 0.0) -> Stepper:
    """`sampler` is one of `transport.samplers`."""
    if not isinstance(transport, BrownianBridge):
        return partial(first_order, transport)
    steppers: dict[str, Callable[..., Tensor]] = {
        "euler": euler,
        "bridge": pinned,
        "multistep": partial(multistep, fresh=fresh_noise),
        "probability-flow": probability_flow,
    }
    return partial(steppers[sampler], transport)


def _euler_variance(bridge: BrownianBridge, step: Step) -> float:
    return float(bridge.schedule.sigma(step.t) ** 2 * (step.t_next - step.t).abs())


def _keep_noise(transport: Transport, step: Step, target: Tensor, noise: Noise, kept: float = 1.0) -> Tensor:
    """Mix the next state from `target` and `kept` of the noise that this state implies. A source has none yet."""
    a, b, c = map(float, transport.given_source(step.t, step.direction))
    a_next, b_next, c_next = map(float, transport.given_source(step.t_next, step.direction))
    source = 0.0 if step.condition is None else step.condition
    z = (step.state - a * source - b * target) / c if c > 0 else noise.normal(step.state)
    if kept < 1:
        z = kept * z + (1 - kept**2) ** 0.5 * noise.normal(z)
    return a_next * source + b_next * target + c_next * z

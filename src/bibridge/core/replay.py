"""Editing: find the noise that leads to a given target, and replay it from another source (appendix M)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bibridge.core.integrate import Step, Stepper, integrate, trace
from bibridge.core.noise import Noise, NoNoise, RecordedNoise
from bibridge.core.predictor import Predictor
from bibridge.core.steppers import stepper_for
from bibridge.core.transport import BrownianBridge


def backsolve(
    predictor: Predictor,
    bridge: BrownianBridge,
    source: Tensor,
    target: Tensor,
    grid: Tensor,
    stepper: Stepper,
    noise: Noise,
) -> list[Tensor]:
    """What each step must add to its mean to follow a random path from `source` to `target`.

    For the Euler stepper these residuals are sigma(t) times the increments of Eq. 45.
    """
    path = trace(lambda *_: target, source, grid, stepper_for(bridge, "bridge"), noise)  # Eq. 44
    residuals = []

    def follow(step: Step, no_noise: Noise) -> Tensor:
        mean = stepper(step, no_noise)
        residuals.append(next(path) - mean)
        # Not the path's own state: this one rounds as the replay will.
        return mean + residuals[-1]

    integrate(predictor, next(path), grid, follow, NoNoise(), source)
    return residuals


def replay(
    predictor: Predictor, source: Tensor, grid: Tensor, stepper: Stepper, residuals: Sequence[Tensor]
) -> Tensor:
    """Eq. 40 from `source` (B, ...), with recorded residuals in place of fresh noise."""

    def add_residual(step: Step, recorded: Noise) -> Tensor:
        return stepper(step, NoNoise()) + recorded.normal(step.state)

    return integrate(predictor, source, grid, add_residual, RecordedNoise(residuals), source)


def slerp(a: Tensor, b: Tensor, share: float) -> Tensor:
    """Eq. 42 for vectors (..., width) of one norm. Where one is zero the other fades, linearly."""
    cosine = torch.cosine_similarity(a, b, dim=-1).clamp(-1, 1)[..., None]
    angle = cosine.acos()
    arc = (torch.sin((1 - share) * angle) * a + torch.sin(share * angle) * b) / angle.sin()
    has_arc = a.any(-1, keepdim=True) & b.any(-1, keepdim=True) & (cosine.abs() < 1 - 1e-6)
    return torch.where(has_arc, arc, torch.lerp(a, b, share))

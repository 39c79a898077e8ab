"""Variation by going part of the way across and coming back (section 6.2, Algorithm 1)."""

import torch
from torch import Tensor

from bibridge.core.baselines import NoiseToData
from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate
from bibridge.core.noise import Noise
from bibridge.core.predictor import Predictor
from bibridge.core.steppers import stepper_for
from bibridge.core.transport import Transport


def round_trip(
    predictor: Predictor,
    transport: Transport,
    source: Tensor,
    away: Direction,
    strength: float,
    steps: int,
    sampler: str,
    noise: Noise,
) -> Tensor:
    """Go `strength` of the way from `source` (B, ...), then return with the state-only drift.

    `steps` would cross the whole bridge, and each leg takes its share of them.
    """
    if not strength:
        return source
    leg_steps = max(1, round(steps * strength))
    grid = away.progress(torch.linspace(0, strength, leg_steps + 1, dtype=torch.float64))
    start = transport.start(source, noise)
    if isinstance(transport, NoiseToData):
        # No network leads toward noise: that leg has a closed form.
        turn = transport.draw(start, source, grid[-1], away.opposite, noise.normal(source))
    else:
        turn = integrate(predictor, start, grid, stepper_for(transport, sampler), noise, source)
    # The other samplers need a source, and the way back has none.
    back = stepper_for(transport, "euler" if sampler == "euler" else "bridge")
    return integrate(predictor, turn, grid.flip(0), back, noise)

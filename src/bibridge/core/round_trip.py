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

_FURTHER_TRIPS = 3


def round_trip(
    predictor: Predictor,
    transport: Transport,
    source: Tensor,
    away: Direction,
    strength: float,
    steps: int,
    sampler: str,
    noise: Noise,
    farthest_turn: float = 1.0,
) -> Tensor:
    """Go `strength` of the way from `source` (B, ...), then return with the state-only drift.

    `steps` would cross the whole bridge, and each leg takes its share of them.

    Where the other side all but names the source, as a caption may its picture, turning near it leads back to
    the source. So a strength beyond `farthest_turn` makes more trips to that turn, each from the last one's end.
    """
    turns = [strength]
    if strength > farthest_turn:
        whole, part = divmod(1 + _FURTHER_TRIPS * (strength - farthest_turn) / (1 - farthest_turn), 1)
        turns = [farthest_turn] * int(whole) + [farthest_turn * part**0.5]
    for turn in filter(None, turns):
        source = _there_and_back(predictor, transport, source, away, turn, steps, sampler, noise)
    return source


def _there_and_back(
    predictor: Predictor,
    transport: Transport,
    source: Tensor,
    away: Direction,
    share: float,
    steps: int,
    sampler: str,
    noise: Noise,
) -> Tensor:
    leg_steps = max(1, round(steps * share))
    grid = away.progress(torch.linspace(0, share, leg_steps + 1, dtype=torch.float64))
    start = transport.start(source, noise)
    if isinstance(transport, NoiseToData):
        # No network leads toward noise: that leg has a closed form.
        turn = transport.draw(start, source, grid[-1], away.opposite, noise.normal(source))
    else:
        turn = integrate(predictor, start, grid, stepper_for(transport, sampler), noise, source)
    # The other samplers need a source, and the way back has none.
    back = stepper_for(transport, "euler" if sampler == "euler" else "bridge")
    return integrate(predictor, turn, grid.flip(0), back, noise)

"""Pictures along their bridge: crossings, variations and edits. Tensors are endpoints (B, C, H, W)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate
from bibridge.core.noise import Noise
from bibridge.core.replay import backsolve, replay
from bibridge.core.steppers import stepper_for
from bibridge.core.times import time_at_log_noise
from bibridge.core.transport import BrownianBridge
from bibridge.modalities.picture.codec import picture_codecs
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.checks import finite
from bibridge.sampling.sampling import Sampling

# The noise level of the weakest variation, which redraws only the finest texture.
_LEAST_NOISE = 0.2
# In pixels, around a change of the partner, since the outlines of the two sides seldom agree exactly.
_REACH = 2


def rows_per_batch(sampling: Sampling, pixels: int) -> int:
    return max(1, sampling.batch_size * math.prod(sampling.model.x1.shape[1:]) // pixels)


def crossed(sampling: Sampling, direction: Direction, sources: np.ndarray, noise: Noise) -> np.ndarray:
    """One draw of the target's pixels for each of the `sources`' (B, H, W, channels)."""
    source, target = direction.order(*picture_codecs(sampling.model.codecs))
    drawn = sampling.cross(source.padded_endpoint(sources), direction, noise=noise)
    return target.pixels(drawn[..., : sources.shape[1], : sources.shape[2]])


def keeping(sampling: Sampling, picture: Tensor, weights: Tensor | None) -> Sampling:
    """Where the mask's `weights` are 0 the target is known, so the path is told it and the rest is drawn to fit."""
    if weights is None:
        return sampling
    return replace(sampling, steer=lambda expected, _: torch.where(weights > 0, expected, picture))


def variations(
    sampling: Sampling, picture: Tensor, home: Direction, strength: float, count: int, weights: Tensor | None
) -> Iterator[Tensor]:
    """`home` leads to the picture's side. Each variation draws a partner, and returns from part of the way to it.

    The way back is told that partner, so it needs no state-only drift, and keeps the scene that both sides show.
    """
    bridge = _bridge_of(sampling, "Varying", "bridge", "noise-to-data")
    largest = sampling.model.config.sampling.largest_noise
    level = torch.tensor([(1 - strength) * math.log(_LEAST_NOISE) + strength * math.log(largest)]).double()
    back = sampling.grid_from(time_at_log_noise(level, bridge, home)[0], home)
    size = rows_per_batch(sampling, math.prod(picture.shape[2:]))
    for first in range(0, count, size):
        pictures = picture.expand(min(size, count - first), -1, -1, -1)
        partners = sampling.cross(pictures, home.opposite, first)
        noise = sampling.scaled(sampling.noise(first, len(pictures), "vary"))
        state = bridge.draw(bridge.start(partners, noise), pictures, back[0], home, noise.normal(pictures))
        predictor = keeping(sampling, picture, weights).predictor()
        yield finite(integrate(predictor, state, back, sampling.stepper, noise, partners))


def edited(
    sampling: Sampling,
    picture: Tensor,
    before: Tensor,
    after: Tensor,
    home: Direction,
    shares: Sequence[float],
) -> Iterator[Tensor]:
    """The noise that leads from the partner `before` to the picture, replayed from blends with `after` (appendix M).

    In few steps that noise carries the picture's detail. Where the partner changes it would leave a ghost, so there
    it gives way to the plain noise of the same path.
    """
    bridge, grid = _bridge_of(sampling, "Editing", "bridge"), sampling.grid(home)
    stepper = stepper_for(bridge, "euler" if sampling.sampler == "euler" else "bridge")
    own, plain = (
        backsolve(predictor, bridge, before, picture, grid, stepper, sampling.noise(0, 1, "edit"))
        for predictor in (sampling.predictor(), lambda *_: picture)
    )
    distances = (after - before).norm(dim=1, keepdim=True)
    changed = F.max_pool2d(distances, 2 * _REACH + 1, 1, _REACH).clamp(max=1)
    for share in shares:
        residuals = [one.lerp(other, share * changed) for one, other in zip(own, plain, strict=True)]
        yield finite(replay(sampling.predictor(), before.lerp(after, share), grid, stepper, residuals))


def _bridge_of(sampling: Sampling, verb: str, *kinds: str) -> BrownianBridge:
    if (kind := sampling.model.config.transport.kind) not in kinds:
        raise BibridgeError(f"{verb} follows a noisy path, which a {kind} model lacks. Use a bridge.")
    assert isinstance(sampling.model.transport, BrownianBridge)
    return sampling.model.transport

"""Variations that end on something related, for a model whose captions each have one picture.

Among thousands of such pairs, noise that is strong enough to hide the source hides its neighbours too, and a
plain round trip comes back either to the source or to anything at all. So these trips are cooler than the
bridge, and the way back may not settle on the keyword that it left.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.noise import Noise, SeededNoise

_TEMPERATURE = 0.32
_TURN = 0.25
"""A time near the text's end, whichever end the trip begins at, so that meaning counts for more than looks."""
_FULL_STRENGTH, _FURTHER_TRIPS = 0.5, 3

Trip = Callable[[Tensor, float, Tensor, Noise], Tensor]
"""From sources (B, ...), the share of the way to turn at, and the keywords (B, K) to avoid."""


@dataclass(frozen=True)
class _Cooled:
    noise: Noise

    def normal(self, like: Tensor) -> Tensor:
        return _TEMPERATURE * self.noise.normal(like)


def keyword_trips(
    trip: Trip,
    keywords_of: Callable[[Tensor], Tensor],
    sources: Tensor,
    away: Direction,
    strength: float,
    noise: SeededNoise,
) -> Tensor:
    """Up to a strength of 0.5, a growing share of the rows leave their keyword. Beyond it, they go on to others."""
    reach = min(1.0, strength / _FULL_STRENGTH)
    trips = reach + _FURTHER_TRIPS * max(0.0, strength - _FULL_STRENGTH) / (1 - _FULL_STRENGTH)
    chance, avoided = noise.uniform(), []
    for number in range(math.ceil(trips)):
        leaves = (chance < trips - number).to(sources.device)
        avoided.append(torch.where(leaves, keywords_of(sources), -1))
        ends = trip(
            sources, reach * away.order(_TURN, 1 - _TURN)[0], torch.stack(avoided, dim=1), _Cooled(noise)
        )
        sources = torch.lerp(sources, ends, per_row(leaves, ends)) if number else ends
    return sources

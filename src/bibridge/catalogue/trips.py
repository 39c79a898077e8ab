"""Variations for a model whose captions each have one picture, where the paper's round trip would return its source."""

import math
from typing import Any

import torch
from torch import Tensor

from bibridge.catalogue.settings import CompactSettings
from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.noise import ScaledNoise, SeededNoise
from bibridge.core.round_trip import round_trip
from bibridge.sampling.sampling import Sampling

_TEMPERATURE = 0.32
_TURN = 0.25
"""A time near the text's end, whichever end the trip begins at, so that meaning counts for more than looks."""
_FULL_STRENGTH, _FURTHER_TRIPS = 0.5, 3


class CatalogueSampling(Sampling):
    def there_and_back(
        self, sources: Tensor, away: Direction, strength: float, noise: SeededNoise, label: Tensor | None
    ) -> Tensor:
        settings = self.model.config.settings(CompactSettings)
        if settings.vary_by_keyword:
            return self._keyword_trips(sources, away, strength, noise)
        for turn in _turns(strength, settings.farthest_turn):
            sources = super().there_and_back(sources, away, turn, noise, label)
        return sources

    @torch.no_grad()
    def _keyword_trips(self, sources: Tensor, away: Direction, strength: float, noise: SeededNoise) -> Tensor:
        """Up to a strength of 0.5, a growing share of the rows leave their keyword. Beyond it, they go on to others.

        Among thousands of pairs, noise that is strong enough to hide the source hides its neighbours too, and a
        plain round trip comes back either to the source or to anything at all. So these trips are cooler than the
        bridge, and the way back may not settle on a keyword that it left.
        """
        network: Any = self.model.predictor.network(away.opposite)
        reach = min(1.0, strength / _FULL_STRENGTH)
        trips = reach + _FURTHER_TRIPS * max(0.0, strength - _FULL_STRENGTH) / (1 - _FULL_STRENGTH)
        turn, cooled = reach * away.order(_TURN, 1 - _TURN)[0], ScaledNoise(noise, _TEMPERATURE)
        chance, avoided = noise.uniform(), []
        for number in range(math.ceil(trips)):
            leaves = (chance < trips - number).to(sources.device)
            avoided.append(torch.where(leaves, network.keywords_of(sources, away.order(0, 1)[0]), -1))
            predictor, path = self.predictor(torch.stack(avoided, dim=1)), (self.steps, self.sampler, cooled)
            ends = round_trip(predictor, self.model.transport, sources, away, turn, *path)
            sources = torch.lerp(sources, ends, per_row(leaves, ends)) if number else ends
        return sources


def _turns(strength: float, farthest: float) -> list[float]:
    """Near the far end, a caption all but names its picture. So a greater strength makes more trips."""
    if strength <= farthest:
        return [strength]
    whole, part = divmod(1 + _FURTHER_TRIPS * (strength - farthest) / (1 - farthest), 1)
    return [farthest] * int(whole) + [farthest * part**0.5]

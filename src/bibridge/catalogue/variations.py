"""Variations for a model whose captions each have one picture, where the paper's round trip would return its source."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from bibridge.catalogue.meaning import MeaningCodec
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
_CHOSEN_TOGETHER = 4


class CatalogueSampling(Sampling):
    def variations(self, source: Tensor, away: Direction, strength: float, count: int) -> Iterator[Tensor]:
        """Lone trips often end alike, and some on a chance likeness. So each variation is chosen among drafts.

        They are chosen in groups of a fixed size, so that a variation does not depend on how many follow it.
        """
        settings = self.model.config.settings(CompactSettings)
        if not (settings.vary_by_keyword and settings.variation_drafts > 1 and 0 < strength <= 1):
            yield from super().variations(source, away, strength, count)
            return
        size = _CHOSEN_TOGETHER * settings.variation_drafts
        (own,), (meaning,) = self._identify(source, away)
        sources, taken = source.expand(size, *source.shape[1:]), set(own)

        def best_first(group: int) -> Iterator[Tensor]:
            """Where a few neighbours catch every trip, longer trips lead past them. Only then does one repeat."""
            for reach in (max(strength, _FULL_STRENGTH), 1.0):
                drafts = self.round_trip(sources, away, reach, group * size)
                names, meanings = self._identify(drafts, away)
                for row in (meanings @ meaning).argsort(descending=True).tolist():
                    if taken.isdisjoint(names[row]):
                        taken.update(names[row])
                        yield drafts[row]
            yield from drafts

        for group, first in enumerate(range(0, count, _CHOSEN_TOGETHER)):
            best, chances = (
                best_first(group),
                self.noise(first, min(_CHOSEN_TOGETHER, count - first), "leaving"),
            )
            leaves = chances.uniform() < strength / _FULL_STRENGTH
            yield torch.stack([next(best) if each else source[0] for each in leaves])

    def _identify(self, endpoints: Tensor, away: Direction) -> tuple[list[tuple[str, int]], Tensor]:
        """The caption and the keyword of each text or picture, and the captions' meanings (B, width)."""
        network: Any = self.model.predictor.network(away.opposite)
        text, keywords = self.model.x0, network.keywords_of(endpoints, away.order(0, 1)[0]).tolist()
        assert isinstance(text, MeaningCodec)
        if away is Direction.REVERSE:
            endpoints = Sampling.of(self.model, self.seed).cross(endpoints, away)
        ids = text.read_tokens(endpoints)
        return list(zip(text.spell(ids), keywords, strict=True)), text.meaning(ids)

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

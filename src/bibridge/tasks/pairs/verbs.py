"""Translating and varying items of any modality."""

import math
from collections.abc import Sized
from typing import Any

from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import require_result
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources, sample_targets
from bibridge.tasks.pairs.pairs import endpoints_of
from bibridge.tasks.verbs import SidedVerbs


class PairVerbs(SidedVerbs):
    instead = "use translate and vary in Python"
    varies_to_files = False

    def translate(self, data: Any, count: int) -> list[Any]:
        self.model.require(direction := self.direction)
        sampling, (source, target) = (
            Sampling.of(self.model, *self.choices),
            direction.order(*self.model.codecs),
        )
        if not isinstance(items := source.checked(data), Sized):
            raise BibridgeError(f"Give a list of items to translate, not a {type(data).__name__}.")
        require_result(len(items), "items", count, [math.prod(target.shape)])
        if not len(items):
            return []
        sources = Sources(endpoints_of(source, items, range(len(items))))
        batches = sample_targets(sampling, sources, direction, count)
        return [item for _, targets in batches for item in target.decode(targets.flatten(0, 1))]

    def translate_to_file(self, *_: Any) -> None:
        raise BibridgeError("The items of this model have no file format. Call Pipeline.translate in Python.")

    def vary(self, source: Any, strength: float, count: int) -> list:
        sampling, away = Sampling.varying(self.model, *self.choices), self.direction.opposite
        codec = away.order(*self.model.codecs)[0]
        require_result(1, "item", count, [math.prod(codec.shape)])
        start = endpoints_of(codec, codec.checked([source]), [0]).to(self.model.device)
        return [
            item
            for batch in sampling.variations(start, away, strength, count)
            for item in codec.decode(batch)
        ]

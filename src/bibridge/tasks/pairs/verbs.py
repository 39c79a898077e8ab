"""Translating and varying items of any modality."""

import math
from collections.abc import Sized
from pathlib import Path
from typing import Any

from bibridge.core.direction import Direction
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import require_result
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.sampling.targets import Sources, sample_targets
from bibridge.tasks.pairs.pairs import endpoints_of
from bibridge.tasks.verbs import Verbs


class PairVerbs(Verbs):
    instead = "use translate and vary in Python"
    varies_to_files = False

    def translate(self, data: Any, direction: Direction, count: int, choices: Choices) -> list[Any]:
        self.model.require(direction)
        sampling, (source, target) = Sampling.of(self.model, *choices), direction.order(*self.model.codecs)
        if not isinstance(items := source.checked(data), Sized):
            raise BibridgeError(f"Give a list of items to translate, not a {type(data).__name__}.")
        require_result(len(items), "items", count, [math.prod(target.shape)])
        if not len(items):
            return []
        sources = Sources(endpoints_of(source, items, range(len(items))))
        batches = sample_targets(sampling, sources, direction, count)
        return [item for _, targets in batches for item in target.decode(targets.flatten(0, 1))]

    def translate_to_file(
        self, data: Any, out: Path, direction: Direction, count: int, choices: Choices, **reading: Any
    ) -> None:
        raise BibridgeError("The items of this model have no file format. Call Pipeline.translate in Python.")

    def vary(
        self,
        source: Any,
        strength: float,
        count: int,
        as_text: bool,
        reverse: bool,
        choices: Choices,
        mask: Any = None,
    ) -> list:
        if mask is not None:
            raise BibridgeError(
                "A mask needs a model of captioned images or of paired pictures. Leave it out."
            )
        if as_text:
            raise BibridgeError("A model of pairs knows what each of its sides holds. Leave out as_text.")
        sampling, away = Sampling.along_path(self.model, *choices), Direction.of(reverse).opposite
        codec = away.order(*self.model.codecs)[0]
        require_result(1, "item", count, [math.prod(codec.shape)])
        start = endpoints_of(codec, codec.checked([source]), [0]).to(self.model.device)
        return [
            item
            for batch in sampling.variations(start, away, strength, count)
            for item in codec.decode(batch)
        ]

"""Translating rows of numbers, which models of cells and of tables do alike."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.table.samples import Samples, in_pieces
from bibridge.modalities.table.writing import require_result_format, write_results
from bibridge.model.codec import Codec
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import Limit, require_amount
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.sampling.targets import Crossing, Sources, sample_targets
from bibridge.tasks.verbs import Verbs


class RowVerbs(Verbs, ABC):
    varies_to_files = False

    @abstractmethod
    def sources(
        self, data: Any, direction: Direction, expression: str = "auto", layer: str | None = None
    ) -> Sources:
        """The user's rows, encoded."""

    def translate(self, data: Any, direction: Direction, count: int, choices: Choices) -> np.ndarray:
        sampling = self._sampling(direction, count, choices)
        return translate_sources(sampling, self.sources(data, direction), direction, count)

    def translate_to_file(
        self, data: Any, out: Path, direction: Direction, count: int, choices: Choices, **reading: Any
    ) -> None:
        require_result_format(out)
        sampling, sources = (
            self._sampling(direction, count, choices),
            self.sources(data, direction, **reading),
        )
        samples = _samples(sampling, sources, direction, count)
        write_results(out, samples, self.columns(direction), sources.id_columns or sources.ids)

    def vary(
        self,
        source: Any,
        strength: float,
        count: int,
        as_text: bool,
        reverse: bool,
        choices: Choices,
        mask: Any = None,
    ) -> np.ndarray:
        """(count, rows, columns)"""
        if as_text or mask is not None:
            raise BibridgeError("This model varies rows of numbers. Leave out as_text and mask.")
        sampling, away = Sampling.along_path(self.model, *choices), Direction.of(reverse).opposite

        def there_and_back(
            rows: Tensor, _: Direction, first_row: int, contexts: Tensor | None, __: Any
        ) -> Tensor:
            return sampling.round_trip(rows, away, strength, first_row, contexts)

        own = away.order(*self.model.codecs)[0]
        return (
            _samples(sampling, self.sources(source, away), away, count, own, there_and_back)
            .whole()
            .swapaxes(0, 1)
        )

    def columns(self, direction: Direction) -> list[str] | None:
        codec: Any = direction.order(*self.model.codecs)[1]
        return codec.columns

    def _sampling(self, direction: Direction, count: int, choices: Choices) -> Sampling:
        require_amount(Limit.COUNT, "count", count)
        self.model.require(direction)
        return Sampling.of(self.model, *choices)


def translate_sources(sampling: Sampling, sources: Sources, direction: Direction, count: int) -> np.ndarray:
    """(rows, count, columns), in the user's units."""
    return _samples(sampling, sources, direction, count).whole()


def _samples(
    sampling: Sampling,
    sources: Sources,
    direction: Direction,
    count: int,
    codec: Codec | None = None,
    cross: Crossing | None = None,
) -> Samples:
    """`codec` is that of the side where `cross` ends, if that is not the far one."""
    codec = codec or direction.order(*sampling.model.codecs)[1]
    columns = codec.decode(torch.zeros(1, *codec.shape)).shape[1]
    pieces = (
        codec.decode(piece)
        for _, targets in sample_targets(sampling, sources, direction, count, cross=cross)
        for piece in in_pieces(targets.flatten(0, 1), columns)
    )
    return Samples((len(sources.endpoints), count, columns), pieces)

"""Both ends of a bridge need one shape. Where two codecs differ, the smaller one is filled up with zeros."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from bibridge.config.recipe import NetworkSettings, Recipe, TimeSettings
from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise
from bibridge.core.observation import Observation
from bibridge.core.times import TrainingTimes
from bibridge.model.codec import AuxiliaryLoss, Codec, Codecs, CodecState
from bibridge.model.heads import Head, Reading, SequentialHead
from bibridge.runtime.errors import BibridgeError


def of_one_shape(codecs: Codecs) -> Codecs:
    shape = max((codec.shape for codec in reversed(codecs)), key=math.prod)
    return Codecs(*(codec if codec.shape == shape else PaddedCodec(codec, shape) for codec in codecs))


@dataclass(frozen=True)
class Padding:
    inner: tuple[int, ...]
    outer: tuple[int, ...]

    def add(self, rows: Tensor) -> Tensor:
        zeros = math.prod(self.outer) - math.prod(self.inner)
        return F.pad(rows.flatten(1), (0, zeros)).unflatten(1, self.outer)

    def remove(self, rows: Tensor) -> Tensor:
        return rows.flatten(1)[:, : math.prod(self.inner)].unflatten(1, self.inner)


class PaddedCodec(Codec):
    """It is saved as the codec inside it, and padded again when a model is built."""

    def __init__(self, inner: Codec, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.inner, self.shape, self.padding = inner, shape, Padding(inner.shape, shape)
        self.kind, self.modality = inner.kind, inner.modality
        self.encoder = inner.encoder

    def store(self, raw: Any) -> np.ndarray:
        return self.inner.store(raw)

    def endpoint(self, stored: Tensor) -> Tensor:
        return self.padding.add(self.inner.endpoint(stored))

    def decode(self, endpoints: Tensor) -> Any:
        return self.inner.decode(self.padding.remove(endpoints))

    def state(self) -> CodecState:
        return self.inner.state()

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        raise TypeError("A padded codec is loaded as the one inside it.")

    def shareable(self) -> Codec:
        return self.inner.shareable()

    def checked(self, items: Any) -> Any:
        return self.inner.checked(items)

    def head(self, network: NetworkSettings) -> Head:
        head = self.inner.head(network)
        if isinstance(head, SequentialHead):
            raise BibridgeError(
                f"A writer needs {self.modality} to be the larger side of the pairs. Set network.writer_depth=0."
            )
        return PaddedHead(head, self.padding)

    def training_times(self, times: TimeSettings) -> TrainingTimes:
        return self.inner.training_times(times)

    def augmented(self, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        return self.padding.add(self.inner.augmented(self.padding.remove(endpoints), amount, noise))

    def auxiliary_loss(self, recipe: Recipe) -> AuxiliaryLoss | None:
        return self.inner.auxiliary_loss(recipe)

    def grown(self, items: Any, recipe: Recipe) -> Codec:
        return self.inner.grown(items, recipe)


class PaddedHead(Head):
    """The padding is known to end at zero, so the network is not asked about it."""

    def __init__(self, inner: Head, padding: Padding) -> None:
        super().__init__()
        self.inner, self.padding, self.name = inner, padding, inner.name

    def shown(self, seen: Observation) -> Tensor:
        # The rest stays in view: where the source is withheld, it is what tells of the source.
        own = self._narrowed(seen)
        return seen.scaled + self.padding.add(self.inner.shown(own) - own.scaled)

    def expected(self, reading: Reading) -> Tensor:
        return self.padding.add(self.inner.expected(self._own(reading)))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        return self.inner.losses(self._own(reading), self.padding.remove(target), stored_target)

    def inherit(self, earlier: Head) -> None:
        assert isinstance(earlier, PaddedHead)
        self.inner.inherit(earlier.inner)

    def _own(self, reading: Reading) -> Reading:
        log_variance = None if reading.log_variance is None else self.padding.remove(reading.log_variance)
        return Reading(self.padding.remove(reading.guess), log_variance, self._narrowed(reading.seen))

    def _narrowed(self, seen: Observation) -> Observation:
        scaled, noisy = self.padding.remove(seen.scaled), self.padding.remove(seen.noisy)
        return Observation(scaled, noisy, per_row(seen.precision, noisy), seen.log_noise)


def own_size(codec: Codec) -> int:
    """How many of the first numbers of its endpoints are not padding."""
    return math.prod(codec.inner.shape if isinstance(codec, PaddedCodec) else codec.shape)

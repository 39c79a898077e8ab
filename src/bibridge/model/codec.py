"""What every codec does."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings, Recipe, TimeSettings
from bibridge.core.noise import SeededNoise
from bibridge.core.times import TrainingTimes
from bibridge.core.transport import Transport
from bibridge.model.finish import Finish
from bibridge.model.heads import Head
from bibridge.model.privacy import without_paths
from bibridge.runtime.errors import BibridgeError


@dataclass(frozen=True)
class CodecState:
    """A codec as plain data."""

    config: dict[str, Any]
    tensors: dict[str, Tensor]
    documents: dict[str, str] = field(default_factory=dict)
    """Text files, by name."""

    def fingerprint(self, kind: str) -> str:
        digest = hashlib.sha256(json.dumps([kind, self.config, self.documents], sort_keys=True).encode())
        for name, tensor in sorted(self.tensors.items()):
            if not name.startswith("decoder."):
                digest.update(name.encode())
                digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class AuxiliaryLoss:
    """A part of a codec that learns beside the networks, by a loss and at a rate of its own."""

    name: str
    module: nn.Module
    learning_rate: float | None
    """None has it trained as the networks are, by their optimisers and their schedule."""
    count: Callable[[Tensor], float]
    """How many terms a batch of stored rows has."""
    total: Callable[[Tensor, Transport, SeededNoise], Tensor]
    """Their sum."""


class Encoder(ABC):
    """Frozen features of a source, which a network gets as its condition in place of the source's endpoint.

    It is saved whole beside its codec, and builds its network only when features are asked for.
    """

    kind: str
    """Its name in the registry, and in the folders that hold it."""

    def __init__(self, state: CodecState) -> None:
        self.state = replace(state, config=without_paths(state.config))

    @property
    def width(self) -> int:
        return self.state.config["width"]

    @abstractmethod
    def features(self, raw: Sequence[Any], device: torch.device) -> np.ndarray:
        """(B, width) float16 of about unit variance, for a batch of its codec's raw items."""

    def encode(self, raw: Sequence[Any], device: torch.device) -> Tensor:
        return torch.from_numpy(self.features(raw, device)).to(device).float()


class Codec(nn.Module, ABC):
    """One modality, in two stages: raw -> stored (costly, done once) -> endpoint (cheap, done at load)."""

    kind: str
    """Its name in the registry, and in the folders that hold it."""
    modality: str
    """What its items are, in a word for messages."""
    shape: tuple[int, ...]
    """Of one endpoint."""
    encoder: Encoder | None = None
    """What tells the network of a source on this side, if its endpoint is not to."""
    preset: str | None = None
    """The recipe for a store that it encoded, where the task's default cannot read one."""
    _anchor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_anchor", torch.empty(0), persistent=False)  # It may have no other tensor.

    @classmethod
    def fitted(cls, items: Any, recipe: Recipe) -> "Codec":
        """A new codec for the training `items` of one side of `Pairs`."""
        raise BibridgeError(f"The codec {cls.kind} is fitted only by its own task. Name another one.")

    @abstractmethod
    def store(self, raw: Any) -> np.ndarray:
        """A batch of raw items, as one row each."""

    def endpoint(self, stored: Tensor) -> Tensor:
        """Stored rows as (B, *shape) float32, of about unit variance."""
        return stored.float()

    @abstractmethod
    def decode(self, endpoints: Tensor) -> Any:
        """A batch of raw items."""

    @abstractmethod
    def state(self) -> CodecState: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: CodecState) -> Self: ...

    def shareable(self) -> "Codec":
        """What a model folder holds of it, which is no training item. A run's store holds the codec itself."""
        return self

    def checked(self, items: Any) -> Any:
        """What a user gave to be translated, as a batch of raw items."""
        return [items] if isinstance(items, str | bytes | Path) else items

    def head(self, network: NetworkSettings) -> Head:
        """A new head, for the direction that leads to this side."""
        return Head()

    def training_times(self, times: TimeSettings) -> TrainingTimes:
        """For the direction that leads to this side."""
        return TrainingTimes(times.kind, times.mean, times.std, times.margin, times.at_source)

    def augmented(self, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        """Sources (B, ...) as users may bring them, disturbed by the recipe's `train.jitter`."""
        return endpoints

    def as_source(self, stored: Tensor, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        """The `endpoints` of `stored` rows, as training shows them where they are the source."""
        return self.augmented(endpoints, amount, noise) if amount else endpoints

    def reader(self, outputs: int) -> nn.Module | None:
        """A new module from endpoints and any features of them to (B, outputs), where they mean nothing as a grid."""
        return None

    def without_missing(self, endpoints: Tensor, stored: Tensor) -> Tensor:
        """Made `endpoints`, with the gaps that those of the `stored` rows have, so that a finish learns none."""
        return endpoints

    def finish(self, recipe: Recipe) -> Finish | None:
        """A new one, for the direction that leads to this side."""
        return None

    def auxiliary_loss(self, recipe: Recipe) -> AuxiliaryLoss | None:
        return None

    def grown(self, items: Any, recipe: Recipe) -> "Codec":
        """For fine-tuning on new `items`. It must encode all that it knew as it did before."""
        return self

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    def encode(self, raw: Any) -> Tensor:
        return self.endpoint(torch.from_numpy(self.store(raw)).to(self.device))

    def fingerprint(self) -> str:
        """Equal for codecs that encode alike. A decoder may go on learning, so it is left out."""
        return self.state().fingerprint(self.kind)


class Codecs(NamedTuple):
    x0: Codec
    """The side at time 0, which the forward direction starts from."""
    x1: Codec

    def shareable(self) -> "Codecs":
        return Codecs(self.x0.shareable(), self.x1.shareable())

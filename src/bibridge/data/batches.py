"""What the trainer reads, whatever the modality."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from bibridge.model.codec import Codecs


@dataclass(frozen=True)
class Batch:
    """B pairs, as their codecs store them."""

    x0: Tensor
    x1: Tensor
    label: Tensor | None = None
    features: Tensor | None = None
    """(B, patches, width) REPA targets, zero where `has_features` (B,) is False."""
    has_features: Tensor | None = None
    x0_features: Tensor | None = None
    x1_features: Tensor | None = None
    """(B, width), of a side that has an encoder."""

    def __len__(self) -> int:
        return len(self.x0)

    def to(self, device: torch.device) -> "Batch":
        return self._map(lambda column: column.to(device, non_blocking=device.type == "cuda"))

    def pinned(self) -> "Batch":
        return self._map(Tensor.pin_memory)

    def columns(self) -> list[Tensor | None]:
        return list(vars(self).values())

    def __getitem__(self, rows: slice) -> "Batch":
        return self._map(lambda column: column[rows])

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(**{name: change(column) for name, column in vars(self).items() if column is not None})


class PairStream(Protocol):
    """An endless shuffled stream that can be read at any position.

    A batch is then a function of the step alone, so a resumed run needs no loader state and any
    number of processes see the same rows. A second thread reads it, unless it has a `reads_ahead` that is false.
    """

    def __len__(self) -> int:
        """The number of pairs in one pass."""

    def take(self, positions: np.ndarray) -> Batch: ...


@dataclass(frozen=True)
class TrainingData:
    codecs: Codecs
    train: PairStream
    validation: PairStream | None
    fingerprint: str
    """Changes when the pairs or their encoding do."""
    facts: dict[str, Any] = field(default_factory=dict)
    """For the model card."""
    network: dict[str, int] = field(default_factory=dict)
    """The network settings that only the data can give."""
    contents: Sequence[object] = ()
    """What `fingerprint` is the digest of, where a run of an older version hashed the same in another way."""

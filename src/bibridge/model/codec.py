"""What every codec does."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class CodecState:
    """A codec as plain data."""

    config: dict[str, Any]
    tensors: dict[str, Tensor]
    documents: dict[str, str] = field(default_factory=dict)
    """Text files, by name."""


class Codec(nn.Module, ABC):
    """One modality, in two stages: raw -> stored (costly, done once) -> endpoint (cheap, done at load)."""

    kind: ClassVar[str]
    modality: ClassVar[str]
    shape: tuple[int, ...]
    """Of one endpoint."""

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

    @property
    def device(self) -> torch.device:
        return next(iter(self.state_dict().values())).device

    def encode(self, raw: Any) -> Tensor:
        return self.endpoint(torch.from_numpy(self.store(raw)).to(self.device))

    def fingerprint(self) -> str:
        """Equal for codecs that encode alike. A decoder may go on learning, so it is left out."""
        state = self.state()
        digest = hashlib.sha256(
            json.dumps([self.kind, state.config, state.documents], sort_keys=True).encode()
        )
        for name, tensor in sorted(state.tensors.items()):
            if not name.startswith("decoder."):
                digest.update(name.encode())
                digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]

"""Frozen features of a source, which a network gets as its condition in place of the source's endpoint."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.model.codec import CodecState
from bibridge.networks.layers import linear


class Encoder(ABC):
    """It is saved whole beside its codec, and builds its network only when features are asked for."""

    kind: str
    """Its name in the registry, and in the folders that hold it."""

    def __init__(self, state: CodecState) -> None:
        self.state = state

    @property
    def width(self) -> int:
        return self.state.config["width"]

    @abstractmethod
    def features(self, raw: Sequence[Any], device: torch.device) -> np.ndarray:
        """(B, width) float16 of about unit variance, for a batch of its codec's raw items."""

    def encode(self, raw: Sequence[Any], device: torch.device) -> Tensor:
        return torch.from_numpy(self.features(raw, device)).to(device).float()


class FeatureReader(nn.Module):
    """Gives features the shape of an endpoint, so that any network can take them as its source."""

    def __init__(self, width: int, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape, self.layer = tuple(shape), linear(width, int(np.prod(shape)))

    def forward(self, features: Tensor) -> Tensor:
        return F.silu(self.layer(features)).unflatten(1, self.shape)

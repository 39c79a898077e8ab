"""The image codec of the `photos` recipe of version 2: a small autoencoder, whose latent is a coarse grid."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.modalities.picture.square import ImageCodec
from bibridge.model.codec import CodecState
from bibridge.model.covariance import Covariance
from bibridge.model.heads import FilteredHead, Head
from bibridge.networks.convolutions import Convolution, unfold
from bibridge.runtime.devices import seeded


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(width, width), Convolution(width, width, zero=True)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(F.silu(x))))


class AutoencoderCodec(ImageCodec):
    """`size` is an even multiple of `grid`."""

    kind = "autoencoder"
    mean: Tensor
    std: Tensor

    def __init__(self, size: int, grid: int, channels: int, covariance: Covariance | None = None) -> None:
        super().__init__()
        self.size, self.shape, self.covariance = size, (channels, grid, grid), covariance
        self._half_patch = size // grid // 2
        self.patches = nn.Conv2d(3, 48, 4 * self._half_patch, 2 * self._half_patch, self._half_patch)
        self.down = nn.Sequential(_Residual(48), nn.Linear(48, channels))
        self.coarse = nn.Sequential(Convolution(channels, 64), _Residual(64), nn.Linear(64, 4 * 32))
        self.fine = nn.Sequential(_Residual(32), Convolution(32, 3 * self._half_patch**2))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def compress(self, pixels: Tensor) -> Tensor:
        return ((self._codes(pixels) - self.mean) / self.std).permute(0, 3, 1, 2).contiguous()

    def expand(self, endpoints: Tensor) -> Tensor:
        return self._pixels(endpoints.permute(0, 2, 3, 1).contiguous())

    def _codes(self, pixels: Tensor) -> Tensor:
        return self.down(self.patches(pixels).permute(0, 2, 3, 1).contiguous())

    def _pixels(self, codes: Tensor) -> Tensor:
        return unfold(self.fine(unfold(self.coarse(codes), 2)), self._half_patch).permute(0, 3, 1, 2)

    def head(self, network: NetworkSettings) -> Head:
        assert self.covariance is not None
        return FilteredHead(self.covariance, network.filter_state)

    def state(self) -> CodecState:
        return CodecState(
            {"size": self.size, "grid": self.shape[1], "channels": self.shape[0]}, self.state_dict()
        )

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        covariance = Covariance(state.tensors["covariance.axes"], state.tensors["covariance.variances"])
        with seeded(0):
            codec = cls(**state.config, covariance=covariance)
        codec.load_state_dict(state.tensors)
        return codec.requires_grad_(False)

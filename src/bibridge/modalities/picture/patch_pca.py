"""The offline image codec: each patch as its principal components, fitted in a second."""

from typing import Self

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from bibridge.config.recipe import NetworkSettings
from bibridge.modalities.picture.square import ImageCodec, as_pixels
from bibridge.model.codec import CodecState
from bibridge.model.covariance import Covariance
from bibridge.model.heads import FilteredHead, Head
from bibridge.networks.patches import patchify, unpatchify


class PatchPCACodec(ImageCodec):
    """All components share one scale, so distances between endpoints are distances between pictures."""

    kind, preset = "patch-pca", "patches"
    mean: Tensor
    components: Tensor

    def __init__(
        self,
        size: int,
        grid: int,
        scale: float,
        mean: Tensor,
        components: Tensor,
        covariance: Covariance | None = None,
    ) -> None:
        """`mean` is (patch values,), and `components` (patch values, channels) with orthonormal columns."""
        super().__init__()
        self.size, self.grid, self.scale = size, grid, scale
        self.shape = (components.shape[1], grid, grid)
        self.covariance = covariance
        self.register_buffer("mean", mean)
        self.register_buffer("components", components)

    @classmethod
    def fit(cls, squares: np.ndarray, grid: int, channels: int) -> Self:
        """Fit to (N, size, size, 3) uint8 images, each cut into grid x grid patches."""
        size, pixels = squares.shape[1], as_pixels(torch.from_numpy(squares))
        patches = patchify(pixels, size // grid).flatten(0, 1).double()
        mean = patches.mean(0)
        variances, directions = torch.linalg.eigh(torch.cov(patches.T, correction=0))
        scale = variances[-channels:].mean().clamp(min=1e-4).sqrt().item()
        codec = cls(size, grid, scale, mean.float(), directions[:, -channels:].flip(1).float().contiguous())
        codec.covariance = Covariance.fit(codec.compress(pixels))
        return codec

    def compress(self, pixels: Tensor) -> Tensor:
        codes = (patchify(pixels, self.size // self.grid) - self.mean) @ self.components / self.scale
        return rearrange(codes, "b (h w) c -> b c h w", h=self.grid)

    def expand(self, endpoints: Tensor) -> Tensor:
        patches = rearrange(endpoints, "b c h w -> b (h w) c") * self.scale @ self.components.T + self.mean
        return unpatchify(patches, self.size // self.grid, self.size)

    def head(self, network: NetworkSettings) -> Head:
        assert self.covariance is not None
        return FilteredHead(self.covariance, network.filter_state)

    def state(self) -> CodecState:
        return CodecState({"size": self.size, "grid": self.grid, "scale": self.scale}, self.state_dict())

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        tensors = state.tensors
        covariance = Covariance(tensors["covariance.axes"], tensors["covariance.variances"])
        mean, components = tensors["mean"], tensors["components"]
        return cls(**state.config, mean=mean, components=components, covariance=covariance)

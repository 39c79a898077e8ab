"""Captioned pictures as they are, pixel for pixel."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from bibridge.config.recipe import NetworkSettings, Recipe
from bibridge.modalities.picture.finish import picture_finish
from bibridge.modalities.picture.pixel_head import PixelHead
from bibridge.modalities.picture.square import ImageCodec, as_pixels
from bibridge.model.codec import CodecState
from bibridge.model.finish import Finish
from bibridge.model.heads import Head

_LEAST_DEVIATION = 0.05


class SquarePixelsCodec(ImageCodec):
    """Bytes are stored. An endpoint has each colour's mean taken out, and one scale for all three."""

    kind = "squares"
    mean: Tensor

    def __init__(self, size: int, scale: float, mean: Tensor) -> None:
        super().__init__()
        self.size, self.scale, self.shape = size, scale, (3, size, size)
        self.register_buffer("mean", mean)

    @classmethod
    def fit(cls, squares: np.ndarray) -> Self:
        """To (N, size, size, 3) uint8 pictures."""
        size = squares.shape[1]
        pixels = as_pixels(torch.from_numpy(squares[: max(1, 2**22 // size**2)]))
        mean = pixels.mean((0, 2, 3))[:, None, None]
        return cls(size, max(_LEAST_DEVIATION, float((pixels - mean).square().mean().sqrt())), mean)

    def store_squares(self, squares: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(squares.transpose(0, 3, 1, 2))

    def compress(self, pixels: Tensor) -> Tensor:
        return (pixels + 1) * 127.5

    def endpoint(self, stored: Tensor) -> Tensor:
        return (stored.float() / 127.5 - 1 - self.mean) / self.scale

    def expand(self, endpoints: Tensor) -> Tensor:
        return endpoints * self.scale + self.mean

    def head(self, network: NetworkSettings) -> Head:
        return PixelHead(3, network.patch)

    def finish(self, recipe: Recipe) -> Finish | None:
        return picture_finish(recipe, channels=3)

    def state(self) -> CodecState:
        return CodecState({"size": self.size, "scale": self.scale}, self.state_dict())

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        return cls(**state.config, mean=state.tensors["mean"])

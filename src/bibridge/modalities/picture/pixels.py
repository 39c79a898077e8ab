"""Captioned pictures as they are, pixel for pixel."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from bibridge.config.recipe import NetworkSettings, Recipe
from bibridge.modalities.picture.finish import picture_finish
from bibridge.modalities.picture.heads import mixed
from bibridge.modalities.picture.pixel_head import PixelHead
from bibridge.modalities.picture.square import ImageCodec, as_pixels
from bibridge.model.codec import CodecState
from bibridge.model.finish import Finish
from bibridge.model.heads import Head
from bibridge.runtime.devices import full_precision

_LEAST_DEVIATION = 0.05
_LARGEST_HUE_GAIN = 2.0


class SquarePixelsCodec(ImageCodec):
    """Bytes are stored. An endpoint has each colour's mean taken out, and its colours half whitened.

    Hue varies far less than brightness, so noise of one size for both would come through as coloured speckle.
    """

    kind = "squares"
    mean: Tensor
    whitening: Tensor
    colouring: Tensor

    def __init__(self, size: int, mean: Tensor, whitening: Tensor) -> None:
        """`mean` is (3, 1, 1), and `whitening` (3, 3) takes a colour to an endpoint's channels."""
        super().__init__()
        self.size, self.shape = size, (3, size, size)
        self.register_buffer("mean", mean)
        self.register_buffer("whitening", whitening.contiguous())
        self.register_buffer("colouring", whitening.inverse().contiguous(), persistent=False)

    @classmethod
    def fit(cls, squares: np.ndarray) -> Self:
        """To (N, size, size, 3) uint8 pictures."""
        size = squares.shape[1]
        colours = as_pixels(torch.from_numpy(squares[: max(1, 2**22 // size**2)])).transpose(0, 1).flatten(1)
        variances, axes = torch.linalg.eigh(colours.cov(correction=0))
        variances = variances.clamp(min=1e-8)
        gains = ((variances.max() / variances) ** 0.25).clamp(max=_LARGEST_HUE_GAIN)
        scale = (gains**2 * variances).mean().sqrt().clamp(min=_LEAST_DEVIATION)
        return cls(size, colours.mean(1)[:, None, None], axes * (gains / scale) @ axes.T)

    def store_squares(self, squares: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(squares.transpose(0, 3, 1, 2))

    def compress(self, pixels: Tensor) -> Tensor:
        return (pixels + 1) * 127.5

    def endpoint(self, stored: Tensor) -> Tensor:
        return _mixed(self.whitening, stored.float() / 127.5 - 1 - self.mean)

    def expand(self, endpoints: Tensor) -> Tensor:
        return _mixed(self.colouring, endpoints) + self.mean

    def head(self, network: NetworkSettings) -> Head:
        return PixelHead(3, network.patch)

    def finish(self, recipe: Recipe) -> Finish | None:
        return picture_finish(recipe, channels=3)

    def state(self) -> CodecState:
        return CodecState({"size": self.size}, self.state_dict())

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        return cls(state.config["size"], state.tensors["mean"], state.tensors["whitening"])


def _mixed(matrix: Tensor, pictures: Tensor) -> Tensor:
    with full_precision(pictures.device):
        return mixed(matrix, pictures)

"""Token vectors in the shape of an image latent, and back, without loss (appendix F)."""

import math
from dataclasses import dataclass

from torch import Tensor

from bibridge.networks.patches import patchify, unpatchify
from bibridge.runtime.errors import BibridgeError

PADDING = -1
"""The id after the last token. Its vector is zero."""


@dataclass(frozen=True)
class Packing:
    """Row-major: tokens fill the network's patches in order, so neighbouring words stay neighbours."""

    shape: tuple[int, ...]
    patch: int
    length: int

    def __post_init__(self) -> None:
        size = "x".join(map(str, self.shape))
        if self.shape[1] % self.patch:
            raise BibridgeError(f"network.patch = {self.patch} does not divide the {size} image latent.")
        if math.prod(self.shape) % self.length:
            raise BibridgeError(
                f"text.tokens = {self.length} does not divide the {math.prod(self.shape)} numbers "
                f"of the {size} image latent."
            )

    @classmethod
    def for_texts(cls, shape: tuple[int, ...], patch: int, tokens: int | None, usual: float) -> "Packing":
        """Without `tokens`, the shortest that holds the `usual` length, of those that leave tokens 16 to 128 wide."""
        size = math.prod(shape)
        lengths = [size // width for width in (128, 64, 32, 16) if size % width == 0 and size // width >= 16]
        longest = lengths[-1] if lengths else shape[1] * shape[2]
        return cls(shape, patch, tokens or next((length for length in lengths if length >= usual), longest))

    @property
    def width(self) -> int:
        return math.prod(self.shape) // self.length

    def pack(self, tokens: Tensor) -> Tensor:
        """(B, length, width) -> (B, *shape)"""
        channels, height, _ = self.shape
        patches = tokens.reshape(len(tokens), (height // self.patch) ** 2, channels * self.patch**2)
        return unpatchify(patches, self.patch, height)

    def unpack(self, grid: Tensor) -> Tensor:
        return patchify(grid, self.patch).reshape(len(grid), self.length, self.width)

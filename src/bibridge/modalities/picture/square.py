"""What the image codecs share: pictures as tensors and back."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise
from bibridge.modalities.picture.files import open_image, to_square
from bibridge.modalities.picture.inputs import ImageInput, as_images
from bibridge.modalities.picture.jitter import jittered
from bibridge.model.codec import Codec
from bibridge.runtime.devices import full_precision

MOST_IMAGES_FITTED = 2_000
_PIXELS_PER_PASS = 2**20
_SHARE_JITTERED = 0.5


class ImageCodec(Codec):
    """Raw items are RGB images of any size. Decoded ones are `size` pixels square."""

    modality = "image"
    size: int

    @abstractmethod
    def compress(self, pixels: Tensor) -> Tensor:
        """(B, 3, size, size) in [-1, 1] -> what is stored."""

    @abstractmethod
    def expand(self, endpoints: Tensor) -> Tensor:
        """Endpoints -> (B, 3, size, size), about in [-1, 1]."""

    def drawn(self, endpoints: Tensor) -> Tensor:
        """As `expand`, with any finish that only the pictures that people see are worth."""
        return self.expand(endpoints)

    def checked(self, items: Any) -> list[ImageInput]:
        return as_images(items)

    def augmented(self, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        with torch.no_grad(), full_precision(endpoints.device):
            moved = self.endpoint(self.compress(jittered(self.expand(endpoints), amount, noise)))
            return torch.lerp(endpoints, moved, per_row(noise.uniform() < _SHARE_JITTERED, endpoints))

    def store(self, raw: Sequence[ImageInput]) -> np.ndarray:
        return self.store_squares(squares_of(raw, self.size))

    @torch.no_grad()
    def store_squares(self, squares: np.ndarray) -> np.ndarray:
        """`store` for (B, size, size, 3) uint8."""
        passes = torch.from_numpy(squares).split(self._rows_per_pass)
        stored = [self.compress(as_pixels(rows.to(self.device))).half().cpu() for rows in passes]
        return torch.cat(stored).numpy()

    def decode(self, endpoints: Tensor) -> list[Image.Image]:
        return [Image.fromarray(square) for square in self.decode_squares(endpoints)]

    @torch.no_grad()
    def decode_squares(self, endpoints: Tensor) -> np.ndarray:
        pixels = torch.cat([self.drawn(rows).float().cpu() for rows in endpoints.split(self._rows_per_pass)])
        return ((pixels.clamp(-1, 1) + 1) * 127.5).round().byte().permute(0, 2, 3, 1).contiguous().numpy()

    def reconstruction_error(self, squares: np.ndarray) -> float:
        """Pixel MSE on a 0 to 1 scale. No model on top of this codec can draw these images better."""
        stored = torch.from_numpy(self.store_squares(squares)).to(self.device)
        restored = self.decode_squares(self.endpoint(stored))
        return float(np.mean(((restored.astype(np.float32) - squares) / 255) ** 2))

    @property
    def _rows_per_pass(self) -> int:
        return max(1, _PIXELS_PER_PASS // self.size**2)


def as_pixels(squares: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 -> (B, 3, H, W) in [-1, 1]."""
    return squares.permute(0, 3, 1, 2).float() / 127.5 - 1


def squares_of(images: Sequence[ImageInput], size: int) -> np.ndarray:
    return np.stack([to_square(open_image(image), size) for image in images])

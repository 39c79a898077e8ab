"""DINOv2 features: the targets of REPA (appendix I), and a judge of images (appendix J)."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.pretrained import load_weights

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_IMAGES_PER_PASS = 32


class Dino:
    """Takes (N, H, W, 3) uint8 images, and shows them to the model at `image_size` pixels."""

    def __init__(self, name: str, image_size: int, device: torch.device) -> None:
        self.model = load_weights("transformers", "AutoModel", name, dtype=torch.float32).to(device)
        if not hasattr(self.model.config, "patch_size"):
            raise BibridgeError(f"{name!r} is not a vision transformer like facebook/dinov2-small.")
        self.image_size, self.device = image_size, device

    def class_tokens(self, squares: np.ndarray) -> np.ndarray:
        """(N, width), after the final norm."""
        return torch.cat([self._tokens(rows)[:, 0].cpu() for rows in _passes(squares)]).numpy()

    def summaries(self, squares: np.ndarray) -> tuple[Tensor, Tensor]:
        """The class token and the mean patch, each (N, width)."""
        first = 1 + getattr(self.model.config, "num_register_tokens", 0)
        passes = map(self._tokens, _passes(squares))
        both = torch.cat([torch.stack([tokens[:, 0], tokens[:, first:].mean(1)], 1) for tokens in passes])
        return both[:, 0], both[:, 1]

    def patch_tokens(self, squares: np.ndarray, side: int) -> np.ndarray:
        """(N, side * side, width) float16, averaged down to the grid of the network that learns them."""
        return torch.cat([self._patches(rows, side).half().cpu() for rows in _passes(squares)]).numpy()

    def _patches(self, squares: Tensor, side: int) -> Tensor:
        tokens = self._tokens(squares)[:, 1 + getattr(self.model.config, "num_register_tokens", 0) :]
        grid = rearrange(tokens, "b (h w) d -> b d h w", h=math.isqrt(tokens.shape[1]))
        return rearrange(F.adaptive_avg_pool2d(grid.cpu(), side), "b d h w -> b (h w) d")

    @torch.no_grad()
    def _tokens(self, squares: Tensor) -> Tensor:
        pixels = squares.permute(0, 3, 1, 2).float() / 255
        pixels = F.interpolate(pixels, size=self.image_size, mode="bicubic", antialias=True)
        mean, std = (torch.tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_STD))
        return self.model(pixel_values=((pixels - mean) / std).to(self.device)).last_hidden_state


def _passes(squares: np.ndarray) -> tuple[Tensor, ...]:
    return torch.from_numpy(np.ascontiguousarray(squares)).split(_IMAGES_PER_PASS)

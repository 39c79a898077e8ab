"""DINOv2 features: the targets of REPA (appendix I), and a judge of images (appendix J)."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.runtime.pretrained import load_weights

Normalisation = Sequence[Sequence[float]]
"""The mean and the deviation of each colour, for pixels from 0 to 1."""
IMAGENET: Normalisation = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_IMAGES_PER_PASS = 32


class Dino:
    """Takes (N, H, W, 3) uint8 images, and shows them to the model at `image_size` pixels."""

    def __init__(
        self, name: str, image_size: int, device: torch.device, normalisation: Normalisation | None = None
    ) -> None:
        self.model = load_weights("transformers", "AutoModel", name, dtype=torch.float32).to(device)
        if not hasattr(self.model.config, "patch_size"):
            raise BibridgeError(f"{name!r} is not a vision transformer like facebook/dinov2-small.")
        self.image_size, self.device = image_size, device
        self.normalisation = normalisation or _own_normalisation(name)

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
        mean, std = (torch.tensor(values)[:, None, None] for values in self.normalisation)
        return self.model(pixel_values=((pixels - mean) / std).to(self.device)).last_hidden_state


def _own_normalisation(name: str) -> Normalisation:
    """From the model's preprocessor, which is read as a file since its class may need torchvision."""
    cached_file = import_extra("transformers", "pretrained").utils.cached_file
    path = cached_file(
        name,
        "preprocessor_config.json",
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    own = json.loads(Path(path).read_text("utf-8")) if path else {}
    # A preprocessor that leaves them out means its class's own, which are 0.5 for Google's models.
    kind = own.get("image_processor_type", own.get("feature_extractor_type", ""))
    mean, std = (0.5, 0.5) if kind.startswith(("ViT", "Siglip")) else IMAGENET
    mean, std = own.get("image_mean", mean), own.get("image_std", std)
    mean, std = (mean, std) if own.get("do_normalize", True) else (0, 1)
    return [np.broadcast_to(np.array(values, float), 3).tolist() for values in (mean, std)]


def _passes(squares: np.ndarray) -> tuple[Tensor, ...]:
    return torch.from_numpy(np.ascontiguousarray(squares)).split(_IMAGES_PER_PASS)

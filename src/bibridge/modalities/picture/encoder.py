"""What a pretrained vision transformer sees in a picture."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from bibridge.modalities.picture.dino import IMAGENET, Dino
from bibridge.modalities.picture.inputs import ImageInput
from bibridge.modalities.picture.square import squares_of
from bibridge.modalities.pretrained_encoder import PretrainedEncoder, as_features, state_of
from bibridge.runtime.errors import BibridgeError, first_line


class PictureEncoder(PretrainedEncoder):
    """The class token and the mean patch, of the picture at `size` pixels whatever the codec's size is."""

    kind = "vision-transformer"

    @classmethod
    def pretrained(cls, name: str, size: int) -> Self:
        dino = Dino(name, size, torch.device("cpu"))
        try:
            width = sum(part.shape[1] for part in dino.summaries(np.zeros((1, size, size, 3), np.uint8)))
        except (RuntimeError, TypeError, ValueError) as error:
            raise BibridgeError(
                f"{name!r} cannot encode pictures of {size} pixels: {first_line(error)} "
                "Set encoders.image_size to the size that it was trained at."
            ) from error
        config = {"name": name, "size": size, "width": width, "normalisation": dino.normalisation}
        return cls(state_of(dino.model, config))

    @property
    def size(self) -> int:
        return self.state.config["size"]

    def load(self, folder: str, device: torch.device) -> Dino:
        return Dino(folder, self.size, device, self.state.config.get("normalisation", IMAGENET))

    def features(self, raw: Sequence[ImageInput], device: torch.device) -> np.ndarray:
        return self.of_squares(squares_of(raw, self.size), device)

    def of_squares(self, squares: np.ndarray, device: torch.device) -> np.ndarray:
        """`features` for (B, size, size, 3) uint8."""
        return as_features(*self.network(device).summaries(squares))

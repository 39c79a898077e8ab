"""The public face of a trained model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.codecs.image import ImageCodec
from bibridge.codecs.text import TextCodec
from bibridge.devices import choose_device
from bibridge.errors import BibridgeError
from bibridge.files import atomic, remove, require_empty
from bibridge.images import open_image, to_square
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import load_model, save_model
from bibridge.model.hub import locate_model
from bibridge.pipeline.inputs import ImageInput, as_images, as_prompts
from bibridge.pipeline.sampling import Sampling, require_count
from bibridge.process.direction import Direction


class Pipeline:
    """A trained bridge. Get one from `bibridge.train` or `Pipeline.from_pretrained`.

    Every sampling method takes `seed`, `sampler`, `steps` and `guidance`, which default to the model's own.
    Result i draws its noise from (seed, i), so it does not depend on what else is in the call.
    """

    def __init__(self, model: BridgeModel) -> None:
        self._model = model

    @classmethod
    def from_pretrained(cls, model: str | Path, *, device: str | torch.device | None = None) -> Self:
        """Open a model folder or a hub id, on the best device unless one is named."""
        return cls(load_model(locate_model(model))).to(choose_device(device))

    def save_pretrained(self, folder: str | Path) -> None:
        """Write a self-contained model folder, which must be new or empty."""
        folder = Path(folder).expanduser().resolve()
        require_empty(folder, "empty")
        with atomic(folder) as scratch:
            save_model(self._model, scratch)
            remove(folder)

    def to(self, device: str | torch.device) -> Self:
        self._model.to(choose_device(device))
        return self

    def imagine(
        self,
        prompts: str | Iterable[str],
        *,
        count: int = 1,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> list[Image.Image]:
        """`count` images for each prompt, one prompt after the other."""
        text, image = self._text_and_image("imagine")
        self._model.require(Direction.FORWARD)
        require_count("count", count)
        sampling = Sampling.of(self._model, seed, sampler, steps, guidance)
        texts = [prompt for prompt in as_prompts(prompts, text) for _ in range(count)]
        return [
            picture
            for rows in sampling.batches(len(texts))
            for picture in image.decode(
                sampling.cross(text.encode(texts[rows]), Direction.FORWARD, rows.start)
            )
        ]

    def caption(
        self,
        images: ImageInput | Iterable[ImageInput],
        *,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> list[str]:
        """A caption for each image, which may be a PIL image or a path."""
        text, image = self._text_and_image("caption")
        self._model.require(Direction.REVERSE)
        sampling = Sampling.of(self._model, seed, sampler, steps, guidance)
        items = as_images(images)
        return [
            caption
            for rows in sampling.batches(len(items))
            for caption in text.decode(
                sampling.cross(_encode(image, items[rows]), Direction.REVERSE, rows.start)
            )
        ]

    def _text_and_image(self, action: str) -> tuple[TextCodec, ImageCodec]:
        text, image = self._model.codecs
        if not (isinstance(text, TextCodec) and isinstance(image, ImageCodec)):
            raise BibridgeError(
                f"{action} needs a model of text and images, but this is one of {text.modality}."
            )
        return text, image


def _encode(codec: ImageCodec, images: Sequence[Any]) -> Tensor:
    squares = np.stack([to_square(open_image(image), codec.size) for image in images])
    return codec.endpoint(torch.from_numpy(codec.store_squares(squares)).to(codec.device))

"""Checking the pictures that users pass in."""

import os
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from bibridge.runtime.errors import BibridgeError

ImageInput = Image.Image | str | Path


def as_images(images: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
    """Still unopened, so that a folder of photos is never in memory at once."""
    single = isinstance(images, Image.Image | str | os.PathLike) or not isinstance(images, Iterable)
    items: list = [images] if single else list(images)  # type: ignore[arg-type]
    for item in items:
        if not isinstance(item, Image.Image | str | os.PathLike):
            raise BibridgeError(f"Expected a PIL image or the path of one, but got {type(item).__name__}.")
    return items

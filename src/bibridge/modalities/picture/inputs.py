"""Checking the pictures that users pass in."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from bibridge.modalities.picture.arrays import are_signed, from_array, is_array, is_one_picture
from bibridge.runtime.errors import BibridgeError

ImageInput = Image.Image | str | Path
"""What `as_images` gives. It also takes arrays and tensors."""


def as_images(images: Any) -> list[ImageInput]:
    """Files are still unopened, so that a folder of photos is never in memory at once."""
    if is_array(images):
        single = is_one_picture(images) or not images.ndim
    else:
        single = isinstance(images, Image.Image | str | os.PathLike) or not isinstance(images, Iterable)
    items: list = [images] if single else list(images)
    for item in items:
        if not (isinstance(item, Image.Image | str | os.PathLike) or is_array(item)):
            raise BibridgeError(
                f"Expected a PIL image or the path of one, or an array of pixels, but got {type(item).__name__}."
            )
    signed = are_signed(items)
    return [from_array(item, signed) if is_array(item) else item for item in items]


def one_image(image: Any) -> ImageInput:
    if len(images := as_images(image)) != 1:
        raise BibridgeError(f"Expected one picture, but got {len(images):,}.")
    return images[0]


def name_of(image: ImageInput, otherwise: str) -> str:
    """For messages."""
    return str(getattr(image, "filename", "") or otherwise) if isinstance(image, Image.Image) else str(image)

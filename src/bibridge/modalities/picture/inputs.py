"""Checking the pictures that users pass in."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from bibridge.modalities.picture.arrays import are_signed, from_array, is_array, is_one_picture
from bibridge.modalities.picture.picture import Picture
from bibridge.runtime.errors import BibridgeError

ImageInput = Image.Image | str | Path
"""What `as_images` gives. It also takes arrays and tensors."""


def as_pictures(pictures: Any) -> list[Any]:
    """Things that `read_picture` takes. Files are still unopened, so that a folder is never in memory at once."""
    one = Image.Image | Picture | str | os.PathLike
    if is_array(pictures):
        single = is_one_picture(pictures) or not pictures.ndim
    else:
        single = isinstance(pictures, one) or not isinstance(pictures, Iterable)
    items: list = [pictures] if single else list(pictures)
    for item in items:
        if not (isinstance(item, one) or is_array(item)):
            raise BibridgeError(
                f"Expected a PIL image or the path of one, or an array of pixels, but got {type(item).__name__}."
            )
    return items


def as_images(images: Any) -> list[ImageInput]:
    """For models of 8-bit colour, whose arrays of floats run from 0 or -1 to 1."""
    items = as_pictures(images)
    signed = are_signed(items)
    return [from_array(item, signed) if is_array(item) else item for item in items]


def one_picture(picture: Any) -> Any:
    if len(pictures := as_pictures(picture)) != 1:
        raise BibridgeError(f"Expected one picture, but got {len(pictures):,}.")
    return pictures[0]


def one_image(image: Any) -> ImageInput:
    return as_images([one_picture(image)])[0]


def name_of(image: ImageInput, otherwise: str) -> str:
    """For messages."""
    return str(getattr(image, "filename", "") or otherwise) if isinstance(image, Image.Image) else str(image)

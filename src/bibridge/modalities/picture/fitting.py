"""Choosing an image codec, and fitting it to a sample of the training pictures."""

from typing import Any

import numpy as np

from bibridge.config.recipe import Recipe
from bibridge.modalities.picture.inputs import as_images
from bibridge.modalities.picture.patch_pca import PatchPCACodec
from bibridge.modalities.picture.pixels import SquarePixelsCodec
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.modalities.picture.square import MOST_IMAGES_FITTED, ImageCodec, squares_of
from bibridge.modalities.picture.vae import VAECodec
from bibridge.runtime.errors import BibridgeError


class AnyImageCodec(ImageCodec):
    """What the name "image" stands for in `Pairs`: whichever codec the recipe asks for."""

    @classmethod
    def fitted(cls, items: Any, recipe: Recipe) -> ImageCodec:
        settings, pictures = recipe[ImageSettings], as_images(items)
        some = pictures[:: -(-len(pictures) // MOST_IMAGES_FITTED)]
        return fit_image_codec(squares_of(some, settings.size), settings)


def fit_image_codec(squares: np.ndarray, settings: ImageSettings) -> ImageCodec:
    """`squares` is (N, size, size, 3) uint8."""
    if settings.vae:
        return VAECodec.from_pretrained(settings.vae, settings.size)
    if settings.keeps_pixels:
        return SquarePixelsCodec.fit(squares)
    grid = settings.grid or (4 if settings.size < 64 else 8 if settings.size < 256 else 16)
    if settings.size % grid:
        raise BibridgeError(f"image.size = {settings.size} must be a multiple of image.grid = {grid}.")
    channels = settings.channels or 64
    if channels > (values := 3 * (settings.size // grid) ** 2):
        raise BibridgeError(
            f"image.channels = {channels} is more than the {values} values of a patch. "
            "Lower it or image.grid, or raise image.size."
        )
    return PatchPCACodec.fit(squares[: max(1, 2**24 // settings.size**2)], grid, channels)

"""The [image] section of a recipe."""

from typing import ClassVar

from pydantic import NonNegativeInt, PositiveInt

from bibridge.config.settings import Settings
from bibridge.runtime.limits import Limit


class ImageSettings(Settings):
    section = "image"
    kept = ("vae", "size", "grid", "channels", "autoencoder_steps")
    not_inherited = ("smallest_side",)
    limits: ClassVar = {"size": Limit.IMAGE_SIZE}

    vae: str | None = None
    size: PositiveInt = 32
    grid: PositiveInt | None = None
    channels: PositiveInt = 64
    autoencoder_steps: NonNegativeInt = 0
    smallest_side: PositiveInt = 1

"""The [image] section of a recipe."""

from typing import ClassVar

from pydantic import PositiveInt

from bibridge.config.settings import Settings
from bibridge.runtime.limits import Limit


class ImageSettings(Settings):
    section = "image"
    kept = ("vae", "size", "grid", "channels")
    not_inherited = ("smallest_side",)
    limits: ClassVar = {"size": Limit.IMAGE_SIZE}

    vae: str | None = None
    size: PositiveInt = 32
    grid: PositiveInt | None = None
    channels: PositiveInt = 64
    smallest_side: PositiveInt = 1

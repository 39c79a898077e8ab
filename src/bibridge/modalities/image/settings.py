"""The [image] section of a recipe."""

from pydantic import PositiveInt

from bibridge.config.settings import Settings


class ImageSettings(Settings):
    section = "image"
    kept = ("vae", "size", "grid", "channels")
    not_inherited = ("smallest_side",)

    vae: str | None = None
    size: PositiveInt = 32
    grid: PositiveInt | None = None
    channels: PositiveInt = 64
    smallest_side: PositiveInt = 1

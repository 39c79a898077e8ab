"""The [data] and [encoders] sections of a recipe, which are about captioned images."""

from pydantic import PositiveInt

from bibridge.config.settings import EVERY, ProperShare, Settings


class CaptionSettings(Settings):
    section = "data"
    free_to_change = ("dino_folder", "image_root")
    not_inherited = EVERY

    validation_share: ProperShare = 0.01
    image_column: str | None = None
    text_column: str | None = None
    image_root: str | None = None
    encoding: str | None = None
    dino_folder: str | None = None
    """The REPA features that go with one of the authors' encoded folders."""


class EncoderSettings(Settings):
    section = "encoders"
    kept = EVERY

    text: str | None = None
    image: str | None = None
    image_size: PositiveInt = 112

"""The [pictures] section of a recipe."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from bibridge.config.settings import ProperShare
from bibridge.data.holding_out import HoldOutSettings
from bibridge.runtime.limits import Limit

Kind = Literal["auto", "tones", "labels"]


class PictureSettings(HoldOutSettings):
    section = "pictures"
    free_to_change = ("source", "target", "encoding")
    kept = ("size", "crop", "source_kind", "target_kind")
    not_inherited = ("source", "target", "side_by_side", "encoding")
    limits: ClassVar = dict.fromkeys(("size", "crop"), Limit.IMAGE_SIZE)

    source: str | None = None
    target: str | None = None
    side_by_side: bool = False
    encoding: str | None = None
    source_kind: Kind = "auto"
    target_kind: Kind = "auto"
    size: PositiveInt | None = None
    crop: Annotated[int, Field(ge=8)] = 56
    flip: bool = True
    validation_share: ProperShare = 0.05
    test_share: ProperShare = 0.05

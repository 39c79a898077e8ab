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
    """As --source."""
    target: str | None = None
    """As --target."""
    side_by_side: bool = False
    """As --side-by-side."""
    encoding: str | None = None
    """As --encoding."""
    pages: Literal["channels", "slices"] | None = None
    """What the pages of a TIFF are, where it does not say."""
    source_kind: Kind = "auto"
    """Whether the source is "tones" or "labels"."""
    target_kind: Kind = "auto"
    """Whether the target is "tones" or "labels"."""
    size: PositiveInt | None = None
    """The shorter side that pictures are scaled down to. By default they keep their own resolution."""
    crop: Annotated[int, Field(ge=8)] = 64
    """The side of a training crop. It is cut to a multiple of 16 that has room to move in the pictures."""
    flip: Literal["auto"] | bool = "auto"
    """Whether half the crops are mirrored from left to right. "auto" mirrors along each axis that the data allows."""
    validation_share: ProperShare = 0.05
    test_share: ProperShare = 0.05

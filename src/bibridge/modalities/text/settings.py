"""The [text] section of a recipe."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from bibridge.config.settings import EVERY, Settings


class TextSettings(Settings):
    section = "text"
    kept = EVERY

    model: str | None = None
    tokens: PositiveInt | None = None
    vocabulary: Annotated[int, Field(ge=256)] = 4096
    whiten: bool = True
    decoder: Literal["nearest", "trained"] = "nearest"
    spread: bool = False
    """Whether a caption is a short code spread over the picture, and not tokens that fill its patches."""

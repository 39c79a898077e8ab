"""The [text] section of a recipe."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from bibridge.config.settings import EVERY, Settings


class TextSettings(Settings):
    section = "text"
    kept = EVERY

    model: str | None = None
    """A Hugging Face model that gives the tokenizer and token vectors. Without one, a tokenizer is trained."""
    tokens: PositiveInt | None = None
    """The length of a caption. By default it fits 99% of the captions."""
    vocabulary: Annotated[int, Field(ge=256)] = 4096
    """The most tokens of a trained tokenizer."""
    whiten: bool = True
    """Whitens pretrained vectors."""
    decoder: Literal["nearest", "trained"] = "nearest"
    """How vectors become tokens. `trained` is the paper's."""
    spread: bool = False
    """Whether a caption is a short code spread over the picture, and not tokens that fill its patches."""

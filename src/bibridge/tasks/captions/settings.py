"""The [data] and [encoders] sections of a recipe, which are about captioned images."""

from pydantic import PositiveInt

from bibridge.config.settings import EVERY, ProperShare, Settings

READING_KEYS = ("image_column", "text_column", "image_root", "encoding")
"""The settings that are flags too."""


class CaptionSettings(Settings):
    section = "data"
    free_to_change = ("dino_folder", "image_root")
    not_inherited = EVERY

    validation_share: ProperShare = 0.01
    """The share that is held out of 1,000 images or more that have no validation rows."""
    image_column: str | None = None
    """As --image-column."""
    text_column: str | None = None
    """As --text-column."""
    image_root: str | None = None
    """As --image-root."""
    encoding: str | None = None
    """As --encoding."""
    dino_folder: str | None = None
    """The REPA features that go with one of the authors' encoded folders."""


class EncoderSettings(Settings):
    section = "encoders"
    kept = EVERY

    text: str | None = None
    """A Hugging Face sentence model. Its mean hidden state is what the network is told of a prompt."""
    image: str | None = None
    """A vision transformer. Its class token and mean patch are what the network is told of a picture."""
    image_size: PositiveInt = 112
    """The size at which it sees a picture."""

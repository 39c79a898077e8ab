"""What every reader of captioned images yields, whatever the files look like."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from bibridge.data.sources import Split


@dataclass(frozen=True)
class Entry:
    """One image with all of its captions. The image is not decoded until `load` is called."""

    item: str
    """Names the image in messages, and is the same wherever the data is moved to."""
    captions: tuple[str, ...]
    split: Split | None
    """None where the data does not say."""
    load: Callable[[], Image.Image]
    """Upright RGB at full size. Raises `UnreadableImage`. Safe to call from any thread."""

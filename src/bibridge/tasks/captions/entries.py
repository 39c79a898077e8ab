"""A captioned image, whatever layout it came in."""

from PIL import Image

from bibridge.layouts import sides


class Entry(sides.Entry):
    """One image with all of its captions."""

    __slots__ = ()

    @property
    def captions(self) -> tuple[str, ...]:
        return self.inline

    def load(self) -> Image.Image:
        """Upright RGB at full size. Raises `UnreadableImage`."""
        return self.item_of(0)

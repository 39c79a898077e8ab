"""A pair of pictures, whatever layout it came in."""

from collections.abc import Hashable

import numpy as np
from PIL import Image

from bibridge.data.sources import Skip
from bibridge.layouts import sides
from bibridge.modalities.picture.files import UnreadableImage, read_picture

UNEQUAL_SIZES = "unequal sizes"
NOT_FINITE = "values that are not finite"

Pictures = tuple[Image.Image, Image.Image]


class Entry(sides.Entry):
    __slots__ = ()

    def read(self) -> Pictures:
        """Raises `UnreadableImage`. One file holds its two sides side by side."""
        if len(self.contents) == 2:
            return self.item_of(0), self.item_of(1)
        both = self.item_of(0)
        half, odd = divmod(both.width, 2)
        if odd:
            raise UnreadableImage(
                UNEQUAL_SIZES, f"a width of {both.width} has no two equal halves", self.item
            )
        return both.crop((0, 0, half, both.height)), both.crop((half, 0, both.width, both.height))

    def load(self) -> Pictures | Skip:
        try:
            first, second = self.read()
        except UnreadableImage as error:
            return Skip(self.item, error.reason, str(error).rstrip("."))
        if first.size != second.size:
            return Skip(self.item, UNEQUAL_SIZES, "{} x {} and {} x {}".format(*first.size, *second.size))
        if not all(np.isfinite(np.asarray(side)).all() for side in (first, second) if side.mode == "F"):
            return Skip(self.item, NOT_FINITE)
        return first, second

    def content(self) -> Hashable:
        """Equal for pairs with the same pixels, whatever files they came in."""
        try:
            return b"".join(read_picture(side).digest()[:8] for side in self.read())
        except UnreadableImage:
            return self.item

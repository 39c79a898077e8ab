"""A pair of pictures, whatever layout it came in."""

from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np

from bibridge.data.sources import Skip
from bibridge.layouts import sides
from bibridge.modalities.picture.codec import PictureCodec
from bibridge.modalities.picture.picture import Picture, UnreadableImage

UNEQUAL_SIZES = "unequal sizes"

Pictures = tuple[Picture, Picture]


class Arranger(Protocol):
    def arranged(self, picture: Picture) -> Picture: ...


class Entry(sides.Entry):
    __slots__ = ()

    def read(self) -> Pictures:
        """Raises `UnreadableImage`. One file holds its two sides side by side."""
        if len(self.contents) == 2:
            return self._side(0), self._side(1)
        both = self._side(0)
        half, odd = divmod(both.size[0], 2)
        if odd:
            raise UnreadableImage(UNEQUAL_SIZES, f"a width of {both.size[0]} has no equal halves", self.item)
        return both.part(np.s_[:], np.s_[:half]), both.part(np.s_[:], np.s_[half:])

    def _side(self, side: int) -> Picture:
        return self.item_of(side).named(self.item)

    def load(self, arrangers: Sequence[Arranger], factors: Sequence[int]) -> Pictures | Skip:
        """The two sides, which cover the same view once each is enlarged by its factor."""
        try:
            first, second = (each.arranged(side) for each, side in zip(arrangers, self.read(), strict=True))
        except UnreadableImage as error:
            return Skip(self.item, error.reason, str(error).rstrip("."))
        if first.stack != second.stack:
            return Skip(self.item, UNEQUAL_SIZES, f"{first.words}, and {second.words}")
        if factors_of(first, second) != tuple(factors):
            return Skip(self.item, UNEQUAL_SIZES, "{} x {} and {} x {}".format(*first.size, *second.size))
        width, height = map(min, first.size, second.size)
        first, second = (
            side.part(np.s_[: height * other], np.s_[: width * other])
            for side, other in zip((first, second), factors[::-1], strict=True)
        )
        return first, second

    def pixels(self, codecs: Sequence[PictureCodec]) -> list[np.ndarray] | Skip:
        """(slices, H, W, channels) of each side, as a model with these codecs sees them."""
        pictures = self.load([codec.content for codec in codecs], [codec.scale.factor for codec in codecs])
        if isinstance(pictures, Skip):
            return pictures
        return [codec.store(picture.slices()) for codec, picture in zip(codecs, pictures, strict=True)]

    def content(self) -> Hashable:
        """Equal for pairs with the same pixels, whatever files they came in."""
        try:
            return b"".join(side.digest()[:8] for side in self.read())
        except UnreadableImage:
            return self.item


def factors_of(first: Picture, second: Picture) -> tuple[int, int] | None:
    """By which each must be enlarged to match the other. The larger may have a few pixels to spare."""
    small, large = sorted((first.size, second.size))
    factor = large[0] // small[0]
    if (large[0] // factor, large[1] // factor) != small:
        return None
    return (factor, 1) if small == first.size else (1, factor)

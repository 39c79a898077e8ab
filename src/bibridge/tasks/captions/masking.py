"""A mask over a captioned image, for any image codec."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.picture.files import open_image, read_picture
from bibridge.modalities.picture.inputs import name_of, one_image
from bibridge.modalities.picture.masks import mask_weights, pasted, read_mask
from bibridge.modalities.picture.square import ImageCodec
from bibridge.runtime.devices import full_precision
from bibridge.sampling.sampling import Sampling


class View(NamedTuple):
    """The part of an image that a model sees."""

    square: Image.Image
    box: tuple[int, int, int, int]
    """Where that lies in the image, whose border it may pass."""
    undone: Callable[[Image.Image], Image.Image] = lambda drawn: drawn
    """Takes back from a drawing any change that the square's colours have had."""


class MaskedImage:
    """The model sees a square: its own `view_of` the image, if it has one, or a part that covers what is white."""

    def __init__(
        self, image: Any, mask: Any, codec: ImageCodec, view_of: Callable[[Image.Image], View | None]
    ) -> None:
        image = one_image(image)
        self._codec, self._original = codec, open_image(image)
        self.size = self._original.size
        self._mask = read_mask(mask, self._original.size, name_of(image, "the picture"))
        view = view_of(self._original)
        if view is None or not self._mask.crop(view.box).getbbox():
            box, side = _covering(self._mask), min(self._mask.size)
            view = View(self._original.crop(box).resize((side, side), Image.Resampling.BOX), box)
        self.square, self._box, self._undone = view
        self.endpoint = codec.encode([self.square])

    def keeping(self, sampling: Sampling) -> Sampling:
        """Each expected image gets the original's black part, so that the rest is drawn to fit it."""
        codec = self._codec
        kept = 1 - mask_weights(self._mask.crop(self._box), (codec.size, codec.size), codec.device)

        @torch.no_grad()
        def steer(expected: Tensor, direction: Direction) -> Tensor:
            if direction is Direction.REVERSE:
                return expected
            with full_precision(codec.device):
                pixels = codec.expand(expected)
                # As a difference, so that what the codec loses on the way there and back cancels.
                both = torch.cat([pixels.lerp(codec.expand(self.endpoint), kept), pixels])
                mended, plain = codec.endpoint(codec.compress(both)).chunk(2)
                return expected + mended - plain

        return replace(sampling, steer=steer)

    def restored(self, squares: Iterable[Image.Image]) -> Iterator[Image.Image]:
        """At the original's size, with its own pixels where the mask is black."""
        left, top, right, bottom = self._box
        for square in squares:
            part = self._undone(square.resize((right - left, bottom - top), Image.Resampling.LANCZOS))
            (whole := self._original.copy()).paste(part, (left, top))
            yield pasted(read_picture(whole), read_picture(self._original), self._mask).image()


def _covering(mask: Image.Image) -> tuple[int, int, int, int]:
    """The middle square, moved and then stretched as far as it takes to cover what is white."""
    side, spans = min(mask.size), []
    white = mask.getbbox() or (mask.width // 2, mask.height // 2) * 2
    for length, start, end in zip(mask.size, white[:2], white[2:], strict=True):
        first = min(max((length - side) // 2, end - side), start)
        spans.append((first, max(first + side, end)))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom

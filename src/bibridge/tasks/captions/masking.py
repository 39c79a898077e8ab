"""A mask over a captioned image, for any image codec."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.picture.files import open_image
from bibridge.modalities.picture.inputs import name_of, one_image
from bibridge.modalities.picture.masks import mask_weights, pasted, read_mask
from bibridge.modalities.picture.square import ImageCodec
from bibridge.runtime.devices import full_precision
from bibridge.runtime.errors import warn
from bibridge.sampling.sampling import Sampling


class MaskedImage:
    """The model sees a square: the middle one, moved as far as it takes to cover what is white."""

    def __init__(self, image: Any, mask: Any, codec: ImageCodec) -> None:
        image = one_image(image)
        self._codec, self._original = codec, open_image(image)
        self._mask = read_mask(mask, self._original.size, name_of(image, "the picture"))
        side, white = min(self._mask.size), self._mask.getbbox() or (0, 0, *self._mask.size)
        spans = list(zip(self._mask.size, white[:2], white[2:], strict=True))
        left, top = (
            min(max((length - side) // 2, end - side), start)
            if end - start <= side
            else (start + end - side) // 2
            for length, start, end in spans
        )
        self._box = (left, top, left + side, top + side)
        if self._mask.getbbox() and any(end - start > side for _, start, end in spans):
            warn(
                f"This model draws squares, so only the middle {side} x {side} pixels of the mask's white can change."
            )
        self.square = self._original.crop(self._box)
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
        for square in squares:
            whole = self._original.copy()
            whole.paste(square.resize(self.square.size, Image.Resampling.LANCZOS), self._box)
            yield pasted(whole, self._original, self._mask)

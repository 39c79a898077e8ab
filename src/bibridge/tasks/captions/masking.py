"""A mask over a captioned image, for any image codec."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.picture.files import open_image, read_picture
from bibridge.modalities.picture.inputs import name_of, one_image
from bibridge.modalities.picture.masks import mask_weights, pasted, read_mask
from bibridge.modalities.picture.trimming import WHITE, find_subject, with_background
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.devices import full_precision
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.sides import text_and_image


class MaskedImage:
    """The model sees a square: the subject, if it trims margins, or else a part that covers what is white."""

    def __init__(self, image: Any, mask: Any, model: BridgeModel) -> None:
        image, (_, codec) = one_image(image), text_and_image(model.codecs)
        self._codec, self._original = codec, open_image(image)
        self._mask = read_mask(mask, self._original.size, name_of(image, "the picture"))
        subject = find_subject(self._original, codec.size) if model.config.sampling.trim_margins else None
        if subject and self._mask.crop(subject.box).getbbox():
            self.square, self._box, self._background = subject
        else:
            self._box, self._background = _covering(self._mask), WHITE
            side = min(self._mask.size)
            self.square = self._original.crop(self._box).resize((side, side), Image.Resampling.BOX)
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
            part = square.resize((right - left, bottom - top), Image.Resampling.LANCZOS)
            if (self._background != WHITE).any():
                part = with_background(part, WHITE, self._background)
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

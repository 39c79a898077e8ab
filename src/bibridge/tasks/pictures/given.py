"""A user's picture, opened for one side of a model."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from PIL import Image
from torch import Tensor

from bibridge.modalities.picture.arrays import are_signed, is_array
from bibridge.modalities.picture.codec import PictureCodec
from bibridge.modalities.picture.content import Content
from bibridge.modalities.picture.files import read_picture
from bibridge.modalities.picture.inputs import as_pictures, one_picture
from bibridge.modalities.picture.labels import Labels
from bibridge.modalities.picture.masks import mask_weights, pasted, read_mask
from bibridge.modalities.picture.picture import Picture, Size
from bibridge.modalities.picture.scale import texture_of
from bibridge.modalities.picture.tones import Tones
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import Limit, require_within
from bibridge.tasks.pictures.crops import middle

_SIDE_FOR_TEXTURE = 1024


def pictures_for(content: Content, data: Any) -> list[Any]:
    """An array of three axes is one picture where it has the side's channels, and else a batch of grey ones."""
    may_be_one = is_array(data) and data.ndim == 3 and content.channels > 1
    return [data] if may_be_one and content.channels in data.shape[::2] else as_pictures(data)


@dataclass(frozen=True)
class Given:
    picture: Picture
    codec: PictureCodec
    slices: list[Picture]
    """Conformed to the codec's content."""
    zoom: float

    @classmethod
    def of(cls, item: Any, codec: PictureCodec, scale: float | None = None, signed: bool = False) -> Self:
        """Without a `scale`, the picture must show which it has."""
        content, signed = codec.content, signed or are_signed([item])
        picture = (replace(content, signed=True) if signed else content).arranged(read_picture(item))
        slices = list(map(content.conformed, picture.slices()))
        shown = slices[len(slices) // 2]
        if isinstance(content, Tones) and not content.has_eight_bits:
            content.require_familiar(shown)

        def texture_at(zoom: float, lags: int) -> np.ndarray:
            window = middle(shown.size, max(_SIDE_FOR_TEXTURE, codec.scale.largest))
            part = shown.part(*window) if zoom == 1 else shown
            return texture_of(codec.working_pixels(part, zoom), lags, isinstance(content, Labels))

        given = cls(picture, codec, slices, scale or codec.scale.zoom_for(picture, texture_at))
        limit = Limit.PIXELS if codec.is_local and not given.is_resampled else Limit.WORKING_PIXELS
        name = f"The number of pixels to draw for {picture.name}"
        require_within(limit, name, math.prod(given.working), "Scale it down, or cut it up.")
        return given

    @property
    def working(self) -> Size:
        return self.codec.scale.working(self.picture.size, self.zoom)

    @property
    def is_resampled(self) -> bool:
        return self.working != self.codec.scale.full(self.picture.size)

    def size_on(self, side: PictureCodec) -> Size:
        """That of its partner on either side."""
        width, height = (length // side.scale.factor for length in self.codec.scale.full(self.picture.size))
        if not width * height:
            raise BibridgeError(f"{self.picture.title} is smaller than one pixel of the other side.")
        return width, height

    def marking_gaps(self, result: Content) -> Content:
        """A side that has no fill value takes this picture's, or else for its gaps the far end of a whole type."""
        if result.fill is not None or not isinstance(result, Tones):
            return result
        fill, is_float = self.picture.fill, np.dtype(result.dtype).kind == "f"
        limits: Any = (np.finfo if is_float else np.iinfo)(result.dtype)
        if fill is not None and float(limits.min) <= fill <= float(limits.max):
            return replace(result, fill=fill)
        return result if is_float or not self._has_gaps else replace(result, fill=limits.min or limits.max)

    @cached_property
    def _has_gaps(self) -> bool:
        return any(flat.missing() is not None for flat in self.slices)

    def pixels(self, place: int, rows: slice, columns: slice) -> np.ndarray:
        """A part of one slice, as the model sees it."""
        if self.is_resampled:
            return self._resampled[place][rows, columns]
        content, factor = self.codec.content, self.codec.scale.factor
        own = (slice(span.start // factor, span.stop // factor) for span in (rows, columns))
        return content.enlarged(content.pixels(self.slices[place].part(*own)), factor)

    @cached_property
    def _resampled(self) -> list[np.ndarray]:
        return [self.codec.working_pixels(flat, self.zoom) for flat in self.slices]


class Whole:
    """A flat picture as one endpoint, for the verbs that work along its path."""

    def __init__(self, item: Any, codec: PictureCodec, mask: Any = None, zoom: float | None = None) -> None:
        items = pictures_for(codec.content, item)
        self.given = given = Given.of(one_picture(items), codec, zoom)
        self.picture, self._codec = given.picture, codec
        if self.picture.stack:
            raise BibridgeError(
                f"{self.picture.title} is {self.picture.words}. Only translate takes a stack."
            )
        name = f"The number of pixels to draw for {self.picture.name}"
        require_within(Limit.WORKING_PIXELS, name, math.prod(given.working), "Cut out a part of it.")
        pixels = codec.working_pixels(given.slices[0], given.zoom)
        self._gaps = np.isnan(pixels).all(2, keepdims=True)
        self.endpoint = codec.padded_endpoint(pixels[None])
        """(1, C, H, W)"""
        of = self.picture.name.replace("the image", "the picture")
        self._mask = None if mask is None else read_mask(mask, self.picture.size, of)

    @property
    def result_shape(self) -> tuple[int, int, int]:
        return *self.picture.size, self.picture.channels

    @property
    def weights(self) -> Tensor | None:
        """(1, 1, H, W): how much of each pixel of the endpoint may change."""
        if self._mask is None:
            return None
        padded = self.endpoint.shape[3], self.endpoint.shape[2]
        small = self._mask.resize(self.given.working, Image.Resampling.BOX).crop((0, 0, *padded))
        return mask_weights(small, padded, self.endpoint.device)

    def decoded(self, endpoints: Tensor, codec: PictureCodec) -> list[Picture]:
        """Endpoints of its size, as pictures of either side."""
        size, factor = self.given.size_on(codec), 1 if self.given.is_resampled else codec.scale.factor
        width, height = (length - length % factor for length in self.given.working)
        content, rows = self.given.marking_gaps(codec.content), codec.pixels(endpoints[..., :height, :width])
        if self._gaps.any():
            rows = np.where(self._gaps[:height, :width], np.float32("nan"), rows)
        values = (content.values(content.reduced(row, factor), size) for row in rows)
        return [content.picture(each, self.picture) for each in values]

    def changed(self, batches: Iterable[Tensor]) -> Iterator[Picture]:
        """New versions of it, with its own pixels where the mask is black."""
        blend = not isinstance(self._codec.content, Labels)
        for batch in batches:
            for made in self.decoded(batch, self._codec):
                yield made if self._mask is None else pasted(made, self.picture, self._mask, blend)

"""A side whose values are amounts: grey, colour, or any channels in the units of an instrument."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import ClassVar

import numpy as np
from PIL import Image

from bibridge.modalities.picture.content import Content, hues_of, is_grey_or_colour, repeated, resized
from bibridge.modalities.picture.files import read_picture
from bibridge.modalities.picture.picture import Picture, Size
from bibridge.runtime.errors import BibridgeError


@dataclass(frozen=True, kw_only=True)
class Tones(Content):
    noun: ClassVar = "picture"

    low: list[float]
    high: list[float]
    """Each channel's extremes in the data, or 0 and 255."""
    white: list[float] | None = None
    """For showing, where a few values lie far above the rest."""
    offset: list[float] | None = None
    """Taken off values that lie so far from 0 that float32 would lose their differences."""
    has_alpha: bool = False
    """Whether the files call the last channel transparency, though it holds data."""
    axes: str = "YXS"
    """Where the files have their channels."""

    @property
    def words(self) -> str:
        dtype = np.dtype(self.dtype)
        several = "colour" if self._is_plain_colour else f"{self.channels}-channel"
        bits = f"{8 * dtype.itemsize}-bit " if dtype.itemsize > 1 else ""
        depth = "floating-point " if dtype.kind == "f" else bits
        return f"{depth}{several if self.channels > 1 else 'grey'} pictures"

    @property
    def channels(self) -> int:
        return len(self.low)

    @property
    def _is_plain_colour(self) -> bool:
        return self.is_colour and self.channels == 3

    @cached_property
    def zero(self) -> np.ndarray:
        """(channels,): the value that a pixel of 0 stands for."""
        return np.array(self.offset or [0.0] * self.channels)

    @cached_property
    def span(self) -> np.ndarray:
        spans = np.subtract(self.high, self.low, dtype=np.float64)
        return np.where(spans > 0, spans, 1)

    def conformed(self, flat: Picture) -> Picture:
        takes_any_look = self.has_eight_bits and (self.channels == 1 or self._is_plain_colour)
        if takes_any_look and is_grey_or_colour(flat) and (flat.dtype.itemsize == 1 or flat.is_colour):
            has_own_colours = flat.palette is not None or (flat.is_colour and flat.profile)
            if has_own_colours or flat.dtype != np.uint8 or flat.channels != self.channels:
                return read_picture(flat.rgb() if self.is_colour else flat.rgb().convert("L"))
        is_as_deep = (flat.dtype.itemsize == 1) == (np.dtype(self.dtype).itemsize == 1)
        if flat.channels != self.channels or not is_as_deep:
            raise BibridgeError(
                f"{flat.title} is {flat.words}, and the model knows this side as {self.words} from {min(self.low):g} "
                f"to {max(self.high):g}. Give it in that form. If it is of the other side, add or drop --reverse."
            )
        return flat

    def pixels(self, conformed: Picture, size: Size | None = None) -> np.ndarray:
        missing, size = conformed.missing(), size or conformed.size
        pixels = np.empty((*size[::-1], self.channels), np.float16 if self.has_eight_bits else np.float32)
        for channel, zero in enumerate(self.zero):
            plane = conformed.values[..., channel]
            if missing is not None or plane.dtype != np.uint8:
                plane = plane if missing is None else np.where(missing[..., channel], np.nan, plane)
                plane = (plane - zero if zero else plane).astype(np.float32)
            pixels[..., channel] = resized(plane, size, Image.Resampling.BOX, Image.Resampling.BICUBIC)
        return pixels

    def values(self, pixels: np.ndarray, size: Size | None = None) -> np.ndarray:
        values = np.empty((*(size[::-1] if size else pixels.shape[:2]), self.channels), self.dtype)
        for channel, zero in enumerate(self.zero):
            plane = resized(pixels[..., channel].astype(np.float32), size, *[Image.Resampling.LANCZOS] * 2)
            values[..., channel] = self.rounded(plane + zero if zero else plane)
        return values

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """To `dtype`. No value comes out as the fill value, but NaN does."""
        if np.dtype(self.dtype).kind == "f":
            return values.astype(self.dtype)
        limits = np.iinfo(self.dtype)
        values = np.rint(values.astype(np.float32 if limits.bits <= 16 else np.float64))
        values.clip(limits.min, np.nextafter(limits.max, 0) if limits.bits == 64 else limits.max, out=values)
        if self.fill is not None:
            values[values == self.fill] += -1 if self.fill == limits.max else 1
        return np.nan_to_num(values, copy=False, nan=self.fill or 0).astype(self.dtype)

    def clipped(self, pixels: np.ndarray) -> np.ndarray:
        """To what `dtype` can hold."""
        if np.dtype(self.dtype).kind == "f":
            return pixels
        limits = np.iinfo(self.dtype)
        return pixels.clip(limits.min - self.zero, limits.max - self.zero).astype(np.float32)

    def enlarged(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        """Bicubic, and then mended so that each block has the mean of the pixel that it stands for."""
        if factor == 1:
            return pixels
        size, planes = (pixels.shape[1] * factor, pixels.shape[0] * factor), np.moveaxis(pixels, 2, 0)
        bicubic = [Image.Resampling.BICUBIC] * 2
        smooth = np.stack([resized(plane.astype(np.float32), size, *bicubic) for plane in planes], 2)
        smooth = np.where(np.isnan(smooth), repeated(pixels, factor), smooth)
        return (smooth + repeated(pixels - self.reduced(smooth, factor), factor)).astype(pixels.dtype)

    def reduced(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        if factor == 1:
            return pixels
        blocks = pixels.reshape(pixels.shape[0] // factor, factor, pixels.shape[1] // factor, factor, -1)
        return blocks.mean((1, 3), dtype=np.float32)

    def features(self, pixels: np.ndarray) -> np.ndarray:
        """From 0 at `low` to 1 at `high`."""
        return (pixels.astype(np.float32) - np.float32(self.low - self.zero)) / np.float32(self.span)

    def colours(self, pixels: np.ndarray, channel: int | None = None) -> np.ndarray:
        """Several channels are laid over each other, each in a hue of its own. What is missing is black."""
        gain = self.span / np.maximum(np.subtract(self.white or self.high, self.low), 1e-3 * self.span)
        unit = np.nan_to_num(self.features(pixels) * np.float32(gain)).clip(0, 1)
        if channel is not None or self.channels == 1:
            unit = unit[..., [channel or 0] * 3]
        elif not self.is_colour:
            hues = hues_of(np.arange(self.channels) / self.channels, 255) / np.float32(255)
            unit = reduce(np.maximum, (unit[..., [place]] * hue for place, hue in enumerate(hues)))
        return np.rint(255 * unit[..., :3]).astype(np.uint8)

    def picture(self, values: np.ndarray, like: Picture | None = None) -> Picture:
        return replace(self._picture(values, like, self.axes), has_alpha=self.has_alpha)

    def require_familiar(self, flat: Picture) -> None:
        """Refuse a `conformed` picture in other units than the training pictures'. A few hot pixels may pass."""
        step = max(1, max(flat.size) // 512)
        unit = self.features(self.pixels(flat.part(np.s_[::step], np.s_[::step])))
        known = unit[np.isfinite(unit)]
        if not known.size:
            return
        may_be_scaled = flat.dtype.kind == "f" and np.dtype(self.dtype).kind != "f" and max(self.high) > 255
        is_scaled = may_be_scaled and 0 < flat.values[np.isfinite(flat.values)].max() <= 1
        if is_scaled or (np.abs(known - 0.5) > 1.5).mean() > 0.01:
            raise BibridgeError(
                f"{flat.title} has values from {np.nanmin(flat.values):g} to {np.nanmax(flat.values):g}, and the model "
                f"knows {min(self.low):g} to {max(self.high):g}. Bring it to those units, and set any number that "
                "stands for a missing value to NaN, or fine-tune the model on such pictures."
            )

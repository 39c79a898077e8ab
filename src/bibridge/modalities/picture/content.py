"""What one side of a pair holds, tones or labels. It turns pictures into pixels, and pixels back into their like."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from PIL import Image

from bibridge.modalities.picture.arrays import with_eight_bits
from bibridge.modalities.picture.files import read_picture
from bibridge.modalities.picture.picture import Picture, Size
from bibridge.runtime.errors import BibridgeError, warn

_USUAL_FILLS = (-999, -9999, -99999, -32767, -32768)
_HUGE_FILL = 1e20
# Shares of a label map's pixels that are none of its classes: as at smoothed borders, and as in no label map.
_FEW_STRAYS, _MOST_STRAYS = 0.05, 0.25
_NEAR_COLOUR = 48
_NUMBERS_PER_PASS = 2**22


@dataclass(frozen=True, kw_only=True)
class Content(ABC):
    """Pixels are floats (H, W, channels), with NaN where a value is missing."""

    noun: ClassVar[str]
    dtype: str
    """Of the pictures that it makes."""
    is_colour: bool = False
    fill: float | None = None
    signed: bool = False
    """Whether arrays of floats, which stand for 8 bits, run from -1 and not from 0."""

    @property
    @abstractmethod
    def words(self) -> str: ...

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @property
    def has_eight_bits(self) -> bool:
        return self.dtype in ("uint8", "bool")

    def arranged(self, picture: Picture) -> Picture:
        """With its pages, its missing values and its floats read as in training."""
        as_channels = self.channels > 1 and picture.stack[-1:] == (self.channels,)
        picture = with_evident_fill(picture.with_pages_as("channels" if as_channels else "slices"))
        return with_eight_bits(picture, self.signed) if self.has_eight_bits else picture

    @abstractmethod
    def conformed(self, flat: Picture) -> Picture:
        """A slice of an `arranged` picture, with this side's channels. Any part of that can go to `pixels`."""

    @abstractmethod
    def pixels(self, conformed: Picture, size: Size | None = None) -> np.ndarray: ...

    @abstractmethod
    def values(self, pixels: np.ndarray, size: Size | None = None) -> np.ndarray:
        """The inverse of `pixels`: (H, W, ...) of `dtype`."""

    @abstractmethod
    def enlarged(self, pixels: np.ndarray, factor: int) -> np.ndarray: ...

    @abstractmethod
    def reduced(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        """The inverse of `enlarged`."""

    @abstractmethod
    def features(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, features) float32, from about 0 to 1, that can be averaged and subtracted."""

    @abstractmethod
    def colours(self, pixels: np.ndarray, channel: int | None = None) -> np.ndarray:
        """(H, W, 3) uint8, for people and judges to look at."""

    @abstractmethod
    def picture(self, values: np.ndarray, like: Picture | None = None) -> Picture:
        """Of `values` (*stack, H, W, channels), with the axes and the calibration of their source, `like`."""

    def shown(self, picture: Picture, channel: int | None = None) -> Image.Image:
        """As RGB, on the scale of the training pictures. A stack shows its middle slice."""
        slices = self.arranged(picture).slices()
        return Image.fromarray(self.colours(self.pixels(self.conformed(slices[len(slices) // 2])), channel))

    def _picture(self, values: np.ndarray, like: Picture | None, own_axes: str) -> Picture:
        stack = like.stack_axes if like else ""
        if values.shape[-1] == 1:
            axes = stack + "YX"
        elif like and like.channels > 1 and like.is_colour == self.is_colour:
            axes = like.axes
        elif self.is_colour or "C" in stack:
            axes = stack + "YXS"
        else:
            axes = stack + ("CYX" if like and like.calibration.style else own_axes)
        picture = Picture(values, axes, is_colour=self.is_colour, fill=self.fill)
        if like is None:
            return picture
        own, other = picture.size[0], like.size[0]
        return replace(picture, calibration=like.calibration.enlarged(own // other or 1 / (other // own)))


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
        kind = (
            "grey"
            if self.channels == 1
            else "colour"
            if self._is_plain_colour
            else f"{self.channels}-channel"
        )
        dtype = np.dtype(self.dtype)
        depth = (
            "floating-point " if dtype.kind == "f" else f"{8 * dtype.itemsize}-bit " * (dtype.itemsize > 1)
        )
        return f"{depth}{kind} pictures"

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
            is_plain = (
                flat.dtype == np.uint8 and flat.palette is None and not (flat.is_colour and flat.profile)
            )
            if not is_plain or flat.channels != self.channels:
                return read_picture(flat.rgb() if self.is_colour else flat.rgb().convert("L"))
        if flat.channels != self.channels or (flat.dtype.itemsize == 1) != (
            np.dtype(self.dtype).itemsize == 1
        ):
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
            pixels[..., channel] = _resized(plane, size, Image.Resampling.BOX, Image.Resampling.BICUBIC)
        return pixels

    def values(self, pixels: np.ndarray, size: Size | None = None) -> np.ndarray:
        values = np.empty((*(size[::-1] if size else pixels.shape[:2]), self.channels), self.dtype)
        for channel, zero in enumerate(self.zero):
            plane = _resized(pixels[..., channel].astype(np.float32), size, *[Image.Resampling.LANCZOS] * 2)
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
        smooth = np.stack([_resized(plane.astype(np.float32), size, *bicubic) for plane in planes], 2)
        smooth = np.where(np.isnan(smooth), _repeated(pixels, factor), smooth)
        return (smooth + _repeated(pixels - self.reduced(smooth, factor), factor)).astype(pixels.dtype)

    def reduced(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        return _blocks(pixels, factor).mean((1, 3), dtype=np.float32) if factor > 1 else pixels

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
            hues = _hues(np.arange(self.channels) / self.channels, 255) / np.float32(255)
            unit = (unit @ hues / max(1, self.channels / 6)).clip(0, 1)
        return np.rint(255 * unit[..., :3]).astype(np.uint8)

    def picture(self, values: np.ndarray, like: Picture | None = None) -> Picture:
        return replace(self._picture(values, like, self.axes), has_alpha=self.has_alpha)

    def require_familiar(self, flat: Picture) -> None:
        """Refuse a `conformed` picture in other units than the training pictures'. A few hot pixels may pass."""
        step = max(1, max(flat.size) // 512)
        unit = self.features(self.pixels(flat.part(np.s_[::step], np.s_[::step])))
        known = unit[np.isfinite(unit)]
        is_scaled = flat.dtype.kind == "f" and np.dtype(self.dtype).kind != "f" and max(self.high) > 255
        values = flat.values[np.isfinite(flat.values)] if is_scaled else None
        if known.size and (
            (np.abs(known - 0.5) > 1.5).mean() > 0.01 or (values is not None and 0 < values.max() <= 1)
        ):
            raise BibridgeError(
                f"{flat.title} has values from {np.nanmin(flat.values):g} to {np.nanmax(flat.values):g}, and the model "
                f"knows {min(self.low):g} to {max(self.high):g}. Bring it to those units, and set any number that "
                "stands for a missing value to NaN, or fine-tune the model on such pictures."
            )


@dataclass(frozen=True, kw_only=True)
class Labels(Content):
    """A pixel is the place of its class in `classes`."""

    noun: ClassVar = "label map"

    classes: list[int]
    """As the files have them: numbers, indices into the palette, or colours as 0xRRGGBB."""
    palette: list[int] | None = None
    """As 0xRRGGBB."""

    @property
    def words(self) -> str:
        return f"label maps of {len(self.classes)} classes"

    @property
    def channels(self) -> int:
        return 1

    def conformed(self, flat: Picture) -> Picture:
        """A colour that is no class counts as the nearest that is."""
        if not is_grey_or_colour(flat):
            raise BibridgeError(
                f"{flat.title} is {flat.words}, and the model knows this side as {self.words}."
            )
        numbers, strays = np.empty(flat.values.shape[:2], np.float16), np.zeros(2)
        rows = max(1, _NUMBERS_PER_PASS // flat.size[0])
        for top in range(0, len(numbers), rows):
            part = flat.part(np.s_[top : top + rows], np.s_[:])
            keys, missing = keys_of(part), part.missing()
            known = np.ones_like(keys, bool) if missing is None else ~missing.all(2)
            found, places, counts = np.unique(keys[known], return_inverse=True, return_counts=True)
            nearest, distances = self._nearest(found, flat)
            numbers[top : top + rows] = np.nan
            numbers[top : top + rows][known] = nearest[places]
            strays += counts[distances >= 1].sum(), counts[distances > 3 * _NEAR_COLOUR**2].sum()
        inexact, far = strays / numbers.size
        words = f"{flat.title} should be a label map, but {inexact:.0%} of its pixels are none of the model's classes"
        if far > _MOST_STRAYS:
            raise BibridgeError(f"{words}. If it is of the other side, add or drop --reverse.")
        if inexact > _FEW_STRAYS:
            warn(f"{words}, and were read as the nearest. Save label maps as PNG, and never smooth them.")
        return Picture(numbers[..., None], "YX")

    def _nearest(self, keys: np.ndarray, flat: Picture) -> tuple[np.ndarray, np.ndarray]:
        """Each key's class, and its squared distance in colour. An index or a number counts where colour is silent."""
        own, colours = (
            self._colours_of_classes,
            _colours_of(keys, flat.is_colour, flat.dtype, _on_white(flat)),
        )
        are_numbers = not (flat.is_colour or self.is_colour)
        nearest, distances = np.zeros(len(keys), int), np.zeros(len(keys))
        for some in np.array_split(np.arange(len(keys)), 1 + len(keys) * len(own) // _NUMBERS_PER_PASS):
            costs = np.square(colours[some, None] - own).sum(2)
            if are_numbers:
                by_number = np.where(costs == 0, -1, 0.5)
                has_other_palette = flat.palette is not None and self.palette is not None
                is_same = (keys[some, None] == self.classes) & ((costs == 0) | (not has_other_palette))
                costs = np.where(is_same, by_number, costs)
            nearest[some], distances[some] = costs.argmin(1), costs.min(1)
        # Small class numbers are no shades: the next one is another thing altogether.
        are_ids = are_numbers and self.palette is None and (np.ptp(own) < 64 or not self.has_eight_bits)
        return nearest, np.where(are_ids & (distances >= 1), np.inf, distances)

    def pixels(self, conformed: Picture, size: Size | None = None) -> np.ndarray:
        if size in (None, conformed.size):
            return conformed.values
        plane = _resized(conformed.values[..., 0].astype(np.float32), size, *[Image.Resampling.NEAREST] * 2)
        return plane.astype(np.float16)[..., None]

    def values(self, pixels: np.ndarray, size: Size | None = None) -> np.ndarray:
        """In resizing, each pixel takes the class that weighs most around it, which rounds the steps."""
        plane = np.nan_to_num(pixels[..., 0], nan=-1).astype(np.int16)
        if size and size != plane.shape[::-1]:
            small, best, plane = plane, np.zeros(size[::-1], np.float32), np.zeros(size[::-1], np.int16)
            for number in np.unique(small):
                weight = _resized(
                    (small == number).astype(np.float32), size, *[Image.Resampling.BILINEAR] * 2
                )
                plane[weight > best] = number
                np.maximum(best, weight, out=best)
        fill = self.classes[0] if self.fill is None else self.fill
        if self.is_colour:
            return np.vstack([unpacked(np.array(self.classes)), np.full(3, self.fill or 0, np.uint8)])[plane]
        return np.array([*self.classes, fill]).astype(self.dtype)[plane, None]

    def enlarged(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        return _repeated(pixels, factor) if factor > 1 else pixels

    def reduced(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        return pixels[factor // 2 :: factor, factor // 2 :: factor]

    def features(self, pixels: np.ndarray) -> np.ndarray:
        """One-hot."""
        return np.where(
            np.isnan(pixels), np.float32("nan"), pixels == np.arange(len(self.classes), dtype=np.float16)
        )

    def colours(self, pixels: np.ndarray, channel: int | None = None) -> np.ndarray:
        return self._legend[np.nan_to_num(pixels[..., 0], nan=-1).astype(int)]

    def picture(self, values: np.ndarray, like: Picture | None = None) -> Picture:
        palette = None if self.palette is None else unpacked(np.array(self.palette))
        return replace(self._picture(values, like, "YXS"), palette=palette)

    @cached_property
    def _colours_of_classes(self) -> np.ndarray:
        palette = None if self.palette is None else unpacked(np.array(self.palette))
        return _colours_of(np.array(self.classes), self.is_colour, np.dtype(self.dtype), palette)

    @cached_property
    def _legend(self) -> np.ndarray:
        """Each class's colour, and then that of missing pixels."""
        own = self._colours_of_classes
        if not self.has_eight_bits or np.ptp(own) < 128 or len(np.unique(own, axis=0)) < len(own):
            # Class numbers stored as greys all look black.
            own = _hues(np.arange(len(own)) * 0.618 % 1, 170) * (np.arange(len(own)) > 0)[:, None]
        return np.vstack([own, [128] * 3]).astype(np.uint8)


def is_grey_or_colour(picture: Picture) -> bool:
    return picture.channels - picture.has_alpha == (3 if picture.is_colour else 1)


def with_evident_fill(picture: Picture) -> Picture:
    """A number such as -9999, far from all others, stands for a missing value even where the file does not say so."""
    if picture.fill is not None or picture.dtype.kind not in "if":
        return picture
    for extreme in (np.fmin.reduce(picture.values, None), np.fmax.reduce(picture.values, None)):
        if extreme in _USUAL_FILLS or _HUGE_FILL < abs(float(extreme)) < np.inf:
            rest = picture.values[(picture.values != extreme) & np.isfinite(picture.values)]
            low, high = (float(rest.min()), float(rest.max())) if rest.size else (0, 0)
            if max(low - float(extreme), float(extreme) - high) > high - low:
                return replace(picture, fill=float(extreme))
    return picture


def keys_of(flat: Picture) -> np.ndarray:
    """(H, W) numbers that are equal where the classes are: its values or indices, or its colours as 0xRRGGBB."""
    if flat.channels == 1:
        return flat.values[..., 0]
    colours = np.asarray(flat.rgb())
    return packed(colours) if flat.is_colour else colours[..., 0]


def packed(colours: np.ndarray) -> np.ndarray:
    return colours[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def unpacked(keys: np.ndarray) -> np.ndarray:
    return (keys.astype(np.int64)[..., None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)


def _on_white(picture: Picture) -> np.ndarray | None:
    """Its palette, as a viewer shows it."""
    if picture.palette is None:
        return None
    return np.asarray(
        Picture(np.arange(256, dtype=np.uint8)[None, :, None], "YX", palette=picture.palette).rgb()
    )[0]


def _colours_of(keys: np.ndarray, is_colour: bool, dtype: np.dtype, palette: np.ndarray | None) -> np.ndarray:
    """(N, 3) float64. A number counts as a grey."""
    if is_colour or palette is not None:
        return (unpacked(keys) if palette is None else palette[keys]).astype(np.float64)
    return keys.astype(np.float64)[:, None].repeat(3, 1) * (255 if dtype.kind == "b" else 1)


def _resized(
    plane: np.ndarray, size: Size | None, down: Image.Resampling, up: Image.Resampling
) -> np.ndarray:
    if size is None or size == plane.shape[::-1]:
        return plane
    return np.asarray(Image.fromarray(plane).resize(size, down if size[0] <= plane.shape[1] else up))


def _repeated(pixels: np.ndarray, factor: int) -> np.ndarray:
    return pixels.repeat(factor, 0).repeat(factor, 1)


def _blocks(pixels: np.ndarray, factor: int) -> np.ndarray:
    return pixels.reshape(pixels.shape[0] // factor, factor, pixels.shape[1] // factor, factor, -1)


def _hues(turns: np.ndarray, saturation: int) -> np.ndarray:
    hsv = np.stack([turns * 255, np.full(len(turns), saturation), np.full(len(turns), 255)], 1).astype(
        np.uint8
    )
    return np.array(Image.frombytes("HSV", (len(turns), 1), hsv.tobytes()).convert("RGB"))[0]

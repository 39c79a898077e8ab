"""What one side of a pair holds, tones or labels. It turns pictures into pixels, and pixels back into their like."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from PIL import Image

from bibridge.modalities.picture.arrays import with_eight_bits
from bibridge.modalities.picture.picture import Picture, Size

_USUAL_FILLS = (-999, -9999, -99999, -32767, -32768)
_HUGE_FILL = 1e20
_SIDE_SHOWN = 2048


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
        slices, every = self.arranged(picture).slices(), np.s_[:: max(1, max(picture.size) // _SIDE_SHOWN)]
        pixels = self.pixels(self.conformed(slices[len(slices) // 2].part(every, every)))
        return Image.fromarray(self.colours(pixels, channel))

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


def resized(plane: np.ndarray, size: Size | None, down: Image.Resampling, up: Image.Resampling) -> np.ndarray:
    if size is None or size == plane.shape[::-1]:
        return plane
    return np.asarray(Image.fromarray(plane).resize(size, down if size[0] <= plane.shape[1] else up))


def repeated(pixels: np.ndarray, factor: int) -> np.ndarray:
    return pixels.repeat(factor, 0).repeat(factor, 1)


def hues_of(turns: np.ndarray, saturation: int) -> np.ndarray:
    hsv = np.stack(np.broadcast_arrays(turns * 255, saturation, 255), 1).astype(np.uint8)
    return np.array(Image.frombytes("HSV", (len(turns), 1), hsv.tobytes()).convert("RGB"))[0]

"""What the pixels of one side mean: tones or labels. A format turns pictures into arrays, and back into their like."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from bibridge.modalities.picture.files import open_image
from bibridge.runtime.errors import BibridgeError, warn

Size = tuple[int, int]
"""Width and height."""

DEEP_MODES = {"I;16": np.uint16, "I": np.int32, "F": np.float32}
_TONE_WORDS = {"RGB": "colour", "L": "grey", "I;16": "16-bit grey", "I": "32-bit grey", "F": "floating-point"}
# The share of a label map's pixels that may have other colours without a word, as at smoothed borders.
_FEW_STRAYS = 0.05
_DISTANCES_PER_PASS = 2**22


@dataclass(frozen=True)
class Scale:
    """How far pictures are scaled down before the model sees them."""

    size: int
    """The shorter side that training pictures were scaled down to."""
    largest: int
    """The longest such side before that. A picture beyond it is taken for a wider view, and gets more pixels."""

    def working(self, size: Size) -> Size:
        factor = min(1, self.size / min(*size, self.largest))
        return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


class Format(ABC):
    """Pictures come from `open_as_stored`. Pixels are (H, W, channels) of `dtype`."""

    noun: ClassVar[str]
    mode: str
    """Pillow's, of the pictures that it makes."""

    @property
    @abstractmethod
    def words(self) -> str: ...

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype: ...

    @abstractmethod
    def pixels(self, picture: Image.Image, size: Size, name: str = "The picture") -> np.ndarray: ...

    @abstractmethod
    def picture(self, pixels: np.ndarray) -> Image.Image: ...

    @abstractmethod
    def resized(self, pixels: np.ndarray, size: Size) -> np.ndarray:
        """For a result, on its way to its source's size."""

    @abstractmethod
    def colours(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, 3) uint8, for people and judges to look at."""

    def shown(self, picture: Image.Image) -> Image.Image:
        """As RGB. Deep values are scaled by the training range, and labels that are small numbers get colours."""
        return Image.fromarray(self.colours(self.pixels(picture, picture.size)))

    def config(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Tones(Format):
    noun: ClassVar = "picture"

    mode: str
    low: float = 0
    high: float = 255
    """Black and white. For deep pictures they are the extremes of the data."""

    @property
    def words(self) -> str:
        return f"{_TONE_WORDS[self.mode]} pictures"

    @property
    def channels(self) -> int:
        return 3 if self.mode == "RGB" else 1

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.mode in DEEP_MODES else np.uint8)

    def pixels(self, picture: Image.Image, size: Size, name: str = "The picture") -> np.ndarray:
        if self.mode not in DEEP_MODES:
            picture = picture if picture.mode == self.mode else open_image(picture).convert(self.mode)
        elif picture.mode in DEEP_MODES:
            picture = Image.fromarray(values := np.asarray(picture, np.float32))
            span = self.high - self.low
            if values.min() < self.low - span or values.max() > self.high + span:
                warn(
                    f"{name} has values from {values.min():g} to {values.max():g}, far outside the model's "
                    f"{self.low:g} to {self.high:g}, so its results cannot be trusted. Check its units, and look "
                    "for a number that stands for a missing value."
                )
        else:
            raise BibridgeError(
                f"{name} has 8 bits, and the model knows this side as {self.words} from {self.low:g} to "
                f"{self.high:g}. Give it in that form."
            )
        return np.atleast_3d(np.array(picture.resize(size, Image.Resampling.BOX)))

    def picture(self, pixels: np.ndarray) -> Image.Image:
        dtype = DEEP_MODES.get(self.mode, np.uint8)
        if self.mode != "F":
            pixels = np.rint(pixels.astype(np.float64)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)  # type: ignore[type-var]
        return Image.fromarray((pixels if self.mode == "RGB" else pixels[..., 0]).astype(dtype))

    def resized(self, pixels: np.ndarray, size: Size) -> np.ndarray:
        planes = (Image.fromarray(plane) for plane in np.moveaxis(pixels.astype(np.float32), 2, 0))
        return np.stack([np.asarray(plane.resize(size, Image.Resampling.LANCZOS)) for plane in planes], 2)

    def unit(self, pixels: np.ndarray) -> np.ndarray:
        """From 0 to 1."""
        return ((pixels.astype(np.float32) - self.low) / ((self.high - self.low) or 1)).clip(0, 1)

    def colours(self, pixels: np.ndarray) -> np.ndarray:
        return np.rint(255 * self.unit(pixels)).astype(np.uint8).repeat(3 // self.channels, 2)


@dataclass(frozen=True)
class Labels(Format):
    """A pixel is the number of its class."""

    noun: ClassVar = "label map"

    mode: str
    keys: list[int]
    """Each class as `keys_of` gives it, in rising order."""
    palette: list[int]
    """For the mode P: every entry as a key, at the index that the user's files have it at."""

    @property
    def words(self) -> str:
        return f"label maps of {len(self.keys)} classes"

    @property
    def channels(self) -> int:
        return 1

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8)

    def pixels(self, picture: Image.Image, size: Size, name: str = "The picture") -> np.ndarray:
        """A colour that is no class counts as the nearest that is."""
        small, deep = picture.resize(size, Image.Resampling.NEAREST), self.mode in DEEP_MODES
        keys = np.asarray(small.convert("L")) if deep and small.mode not in DEEP_MODES else None
        if keys is None:
            keys = keys_of(small if deep or small.mode not in DEEP_MODES else open_image(small))
        found, places = np.unique(keys, return_inverse=True)
        given, known = (each[:, None] if deep else _rgb(each) for each in (found, np.array(self.keys)))
        passes = np.array_split(given.astype(np.float64), 1 + len(found) * len(known) // _DISTANCES_PER_PASS)
        nearest = np.concatenate([np.square(some[:, None] - known).sum(2).argmin(1) for some in passes])
        if (strays := np.mean(~np.isin(found, self.keys)[places])) > _FEW_STRAYS:
            warn(
                f"{name} should be a label map, but {strays:.0%} of its pixels are none of the model's "
                f"{len(known)} classes, and were read as the nearest. If it is of the other side, add or drop "
                "--reverse."
            )
        return nearest[places].reshape(size[1], size[0], 1).astype(np.uint8)

    def picture(self, pixels: np.ndarray) -> Image.Image:
        classes, keys = pixels[..., 0], np.array(self.keys)
        if self.mode in DEEP_MODES:
            return Image.fromarray(keys.astype(DEEP_MODES[self.mode])[classes])
        if self.mode != "P":
            return Image.fromarray(_rgb(keys)[classes]).convert(self.mode)
        picture = Image.fromarray(np.array([self.palette.index(key) for key in keys], np.uint8)[classes])
        picture.putpalette(_rgb(np.array(self.palette)).tobytes())
        return picture

    def resized(self, pixels: np.ndarray, size: Size) -> np.ndarray:
        """Each pixel takes the class that weighs most around it, which rounds the steps and mixes no colours."""
        best, classes = np.zeros(size[::-1], np.float32), np.zeros(size[::-1], np.uint8)
        for number in np.unique(pixels):
            region = Image.fromarray((pixels[..., 0] == number).astype(np.float32))
            weight = np.asarray(region.resize(size, Image.Resampling.BILINEAR))
            classes[weight > best] = number
            best = np.maximum(best, weight)
        return classes[..., None]

    def colours(self, pixels: np.ndarray) -> np.ndarray:
        return self._legend[pixels[..., 0]]

    @cached_property
    def _legend(self) -> np.ndarray:
        own = _rgb(np.array(self.keys))
        if self.mode not in DEEP_MODES and np.ptp(own) >= 128:
            return own
        # Class numbers stored as greys all look black.
        hues = (np.arange(len(own)) * 0.618 % 1 * 255).astype(np.uint8)
        hsv = np.stack(
            [hues, np.full_like(hues, 170), np.where(np.arange(len(own)), 235, 0).astype(np.uint8)], 1
        )
        return np.array(Image.frombytes("HSV", (len(own), 1), hsv.tobytes()).convert("RGB"))[0]


def keys_of(picture: Image.Image) -> np.ndarray:
    """(H, W) integers that are equal where the colours are: 0xRRGGBB, or the values of a deep picture."""
    if picture.mode in DEEP_MODES:
        return np.rint(np.asarray(picture)).astype(np.int64)
    return packed(np.asarray(picture.convert("RGB")))


def packed(colours: np.ndarray) -> np.ndarray:
    return colours.astype(np.int64) @ np.array([1 << 16, 1 << 8, 1])


def _rgb(keys: np.ndarray) -> np.ndarray:
    return (keys.astype(np.int64)[..., None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)

"""A picture as its file holds it: any channels, depth and palette, and perhaps a stack of slices."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from bibridge.modalities.picture.calibration import Calibration
from bibridge.modalities.picture.colours import in_srgb, to_eight_bits
from bibridge.runtime.errors import BibridgeError, printable

MISSING_FILE = "missing file"
CORRUPT_IMAGE = "corrupt image"
UNSUPPORTED_IMAGE = "unsupported image format"
TOO_MANY_PIXELS = "too many pixels"
UNREADABLE_FILE = "unreadable file"

Size = tuple[int, int]
"""Width and height."""

PAGES = "Q"
"""The axis of a stack whose file does not say whether its pages are slices or channels."""
_DEEP_GREYS = (np.uint16, np.int32, np.float32)


class UnreadableImage(BibridgeError):
    """`reason` is one of a few fixed phrases, and `detail` says more."""

    def __init__(self, reason: str, detail: str = "", name: str = "the image") -> None:
        super().__init__(reason, detail, name)  # All three, so that it can cross between processes.
        self.reason, self.detail, self.name = reason, detail, name

    def __str__(self) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        return printable(f"Cannot read {self.name}: {self.reason}{detail}.")


@dataclass(frozen=True, eq=False)
class Picture:
    values: np.ndarray
    """(*stack, H, W, channels), upright, in the file's own type and units."""
    axes: str
    """Their order in the file, in tifffile's letters: Y, X, the channels as C or S, and any others for the stack."""
    is_colour: bool = False
    """Whether the first three channels are red, green and blue."""
    has_alpha: bool = False
    """Whether the file calls the last channel transparency."""
    palette: np.ndarray | None = None
    """(entries, 3 or 4) uint8, where the values are its indices."""
    profile: bytes | None = None
    """The ICC profile."""
    fill: float | None = None
    """The value that the file declares for pixels that were not measured."""
    calibration: Calibration = field(default_factory=Calibration)
    is_array: bool = False
    """Whether it was given as one, whose type may say less than a file's."""
    name: str = "the image"

    @classmethod
    def of_array(cls, array: np.ndarray, axes: str, **facts: Any) -> Self:
        """The inverse of `array`. Stack axes of length 1 are dropped."""
        idle = [place for place, axis in enumerate(axes) if array.shape[place] == 1 and axis not in "YX"]
        array, axes = array.squeeze(tuple(idle)), "".join(a for n, a in enumerate(axes) if n not in idle)
        values = array.transpose(_canonical_order(axes))
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        return cls(values if _channel_axis(axes) else values[..., None], axes, **facts)

    @property
    def size(self) -> Size:
        return self.values.shape[-2], self.values.shape[-3]

    @property
    def channels(self) -> int:
        return self.values.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def stack(self) -> tuple[int, ...]:
        """The lengths of the axes that lead to a slice. A flat picture has none."""
        return self.values.shape[:-3]

    @property
    def stack_axes(self) -> str:
        return "".join(axis for axis in self.axes if axis not in "YX" + _channel_axis(self.axes))

    @property
    def words(self) -> str:
        """For messages, as in "a stack of 5 slices of 32 x 32 with 2 channels of uint16"."""
        stack = f"a stack of {' x '.join(map(str, self.stack))} slices of " if self.stack else ""
        channels = f"{self.channels} channel{'s' * (self.channels > 1)}"
        return "{}{} x {} with {} of {}".format(stack, *self.size, channels, self.dtype)

    @property
    def title(self) -> str:
        """Its name, at the start of a sentence."""
        return "The picture" if self.name == "the image" else self.name

    def named(self, name: str) -> Self:
        """Unless it has a name already."""
        return replace(self, name=name) if self.name == "the image" else self

    def part(self, rows: slice, columns: slice) -> Self:
        return replace(self, values=self.values[..., rows, columns, :])

    def slices(self) -> list[Self]:
        axes = "".join(axis for axis in self.axes if axis not in self.stack_axes)
        return [replace(self, values=self.values[index], axes=axes) for index in np.ndindex(self.stack)]

    def with_pages_as(self, meaning: str) -> Self:
        """`meaning` is "channels", for the last axis of a stack of single planes, or "slices"."""
        axes = self.axes
        if meaning == "channels" and self.channels == 1 and self.stack:
            axes = "C".join(axes.rsplit(self.stack_axes[-1], 1))
        elif PAGES not in axes:
            return self
        kept = {name: value for name, value in vars(self).items() if name not in ("values", "axes")}
        return self.of_array(self.array(), axes.replace(PAGES, "Z"), **kept)

    def missing(self) -> np.ndarray | None:
        """Like `values`: where they are NaN, infinite or the fill value. None where nothing is missing."""
        missing = ~np.isfinite(self.values) if self.dtype.kind == "f" else None
        if self.fill is not None:
            # Files give the lowest float32 with too few digits, which is right only once it is rounded.
            with np.errstate(over="ignore"):
                filled = self.values == (self.dtype.type(self.fill) if self.dtype.kind == "f" else self.fill)
            filled &= filled.all(-1, keepdims=True) | (not self.is_colour)  # A pure colour is no gap.
            missing = filled if missing is None else missing | filled
        return missing if missing is not None and missing.any() else None

    def digest(self) -> bytes:
        """Equal for copies of one picture."""
        digest = hashlib.sha256(repr((self.values.shape, self.dtype.str)).encode())
        for array in (self.values, *([] if self.palette is None else [self.palette])):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()

    def array(self) -> np.ndarray:
        """With the axes in the file's order."""
        values = self.values if _channel_axis(self.axes) else self.values[..., 0]
        return values.transpose(np.argsort(_canonical_order(self.axes)))

    @property
    def fits_pillow(self) -> bool:
        if self.stack or self.channels != (3 if self.is_colour else 1) + self.has_alpha:
            return False
        return self.dtype == np.uint8 or (self.channels == 1 and self.dtype in (bool, *_DEEP_GREYS))

    def image(self) -> Image.Image:
        """The same values, for a picture that `fits_pillow`."""
        image = Image.fromarray(self.values if self.channels > 1 else self.values[..., 0])
        if self.palette is not None:
            image.putpalette(self.palette.tobytes(), "RGBA"[: self.palette.shape[1]])
        return image

    def for_user(self) -> Image.Image | np.ndarray:
        return self.image() if self.fits_pillow else self.array()

    def rgb(self) -> Image.Image:
        """As a viewer shows it: 8-bit sRGB, on white where it is transparent or missing."""
        if self.stack or (self.channels - self.has_alpha > 3 and not self.is_colour):
            detail = f"{self.words}, where one grey or colour picture is needed"
            raise UnreadableImage(UNSUPPORTED_IMAGE, detail, self.name)
        tones, opacity = self.tones_and_opacity()
        image = in_srgb(Image.fromarray(tones if tones.shape[2] == 3 else tones[..., 0]), self.profile)
        if opacity is None:
            return image
        return Image.composite(image, Image.new("RGB", image.size, "white"), Image.fromarray(opacity))

    def tones_and_opacity(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Of a flat picture, as uint8: (H, W, 1 or 3), and (H, W) unless it is opaque."""
        values, has_alpha, missing = self.values, self.has_alpha, self.missing()
        if self.palette is not None:
            entries = np.pad(self.palette, [(0, 256), (0, 0)])  # An index past the palette's end is black.
            values, has_alpha = entries[values[..., 0]], self.palette.shape[1] == 4
        opacity = None
        if has_alpha:
            values, opacity = values[..., :-1], values[..., -1]
            if opacity.dtype != np.uint8:
                opacity = np.rint(opacity * (255 / opaque_value(opacity.dtype))).clip(0, 255).astype(np.uint8)
        tones = values[..., :3]
        if tones.dtype == bool:
            tones = tones * np.uint8(255)
        elif tones.dtype != np.uint8:
            tones = to_eight_bits(tones, None if missing is None else ~missing[..., : tones.shape[2]])
        if missing is not None:
            opacity = np.where(missing.all(2), 0, 255 if opacity is None else opacity).astype(np.uint8)
        return (np.pad(tones, [(0, 0), (0, 0), (0, 1)]) if tones.shape[2] == 2 else tones), opacity


def opaque_value(dtype: np.dtype) -> float:
    return np.iinfo(dtype).max if dtype.kind in "ui" else 1


def _channel_axis(axes: str) -> str:
    """Where a file has both, as for colour pictures of several stains, C counts as part of the stack."""
    return "S" if "S" in axes else "C" if "C" in axes else ""


def _canonical_order(axes: str) -> list[int]:
    last = [axes.index(axis) for axis in "YX" + _channel_axis(axes)]
    return [place for place in range(len(axes)) if place not in last] + last

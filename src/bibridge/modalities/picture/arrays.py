"""Arrays and tensors of pixels as pictures."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from bibridge.modalities.picture.picture import CORRUPT_IMAGE, PAGES, Picture, UnreadableImage
from bibridge.runtime.errors import first_line

_MOST_CHANNELS = 4
# Resampling overshoots a little.
_SLACK = 0.01


def is_array(item: Any) -> bool:
    return hasattr(item, "ndim") and hasattr(item, "dtype")


def is_one_picture(array: Any) -> bool:
    return array.ndim == 2 or (array.ndim == 3 and min(array.shape[0], array.shape[2]) <= _MOST_CHANNELS)


def picture_of_array(pixels: Any) -> Picture:
    """The values as they are. Channels are last where that axis is short, and else they may be first."""
    array = _as_numpy(pixels)
    if array.ndim < 2 or not array.size or array.dtype.kind not in "uifb":
        raise UnreadableImage(CORRUPT_IMAGE, f"expected an array of pixels, not {array.dtype} {array.shape}")
    if array.ndim == 2:
        return Picture.of_array(array, "YX")
    before, middle, last = array.shape[-3:]
    if last <= _MOST_CHANNELS or last < min(before, middle):
        axes, channels = "YXS", last
    else:
        axes, channels = ("SYX", before) if before <= _MOST_CHANNELS else (PAGES + "YX", 0)
    # As Pillow reads them.
    has_alpha, axes = array.dtype == np.uint8 and channels == 4, axes.rjust(array.ndim, "Z")
    is_colour = channels == 3 or has_alpha
    return Picture.of_array(array, axes, is_colour=is_colour, has_alpha=has_alpha, is_array=True)


def stands_for_eight_bits(picture: Picture) -> bool:
    """Whether it is an array that a loader made of an ordinary picture, as torchvision's ToTensor does."""
    values = picture.values
    if not picture.is_array or picture.stack or picture.channels > _MOST_CHANNELS or not _is_in_range(values):
        return False
    if values.dtype.kind != "f":
        return values.dtype != np.uint16
    return picture.is_colour or bool(np.abs(values * 255 - np.rint(values * 255)).max() < 1e-3)


def with_eight_bits(picture: Picture, signed: bool) -> Picture:
    """Where its values are 8 bits in another type. Floats run from 0 or, if `signed`, from -1, to 1."""
    is_unit_file = not picture.is_array and picture.dtype.kind == "f" and _is_in_range(picture.values)
    if picture.dtype in (np.uint8, np.uint16, bool) or not (picture.is_array or is_unit_file):
        return picture
    try:
        has_alpha = picture.channels == _MOST_CHANNELS
        values = _as_integers(picture.values, signed)
    except ValueError as error:
        raise UnreadableImage(CORRUPT_IMAGE, first_line(error), picture.name) from error
    return replace(picture, values=values, is_colour=picture.is_colour or has_alpha, has_alpha=has_alpha)


def _is_in_range(values: np.ndarray) -> bool:
    low, high = (-1 - _SLACK, 1 + _SLACK) if values.dtype.kind == "f" else (0, 255)
    return bool(low <= values.min() <= values.max() <= high)


def are_signed(items: Iterable[Any]) -> bool:
    """Whether their floats run from -1 to 1. A bright picture alone cannot say, so ask of as many as there are."""
    arrays = (_as_numpy(item) for item in items if is_array(item))
    return any(array.dtype.kind == "f" and array.size and array.min() < -_SLACK for array in arrays)


def from_array(pixels: Any, signed: bool = False) -> Image.Image:
    """Height x width, with the channels last or first. Floats run from 0 or, if `signed`, from -1, to 1."""
    try:
        array = _as_numpy(pixels)
        if array.ndim not in (2, 3) or array.dtype.kind not in "uifb":
            raise TypeError("expected a path, bytes, a PIL image or an array of pixels")
        if array.ndim == 3:
            array = array if array.shape[2] <= _MOST_CHANNELS else np.moveaxis(array, 0, 2)
            array = array[..., 0] if array.shape[2] == 1 else array
        return Image.fromarray(_as_integers(array, signed))
    except (TypeError, ValueError, RuntimeError) as error:
        raise UnreadableImage(CORRUPT_IMAGE, f"{type(pixels).__name__}: {first_line(error)}") from error


def _as_integers(array: np.ndarray, signed: bool) -> np.ndarray:
    if array.dtype == np.uint16:
        return array if array.ndim == 2 else np.rint(array / 257).astype(np.uint8)
    low, high, is_float = float(array.min()), float(array.max()), array.dtype.kind == "f"
    if not _is_in_range(array):
        allowed = "from 0 to 1, or from -1 to 1" if is_float else "from 0 to 255"
        raise ValueError(f"expected {array.dtype} pixels {allowed}, not from {low:.3g} to {high:.3g}")
    if array.dtype.kind in "ui":
        return array.astype(np.uint8)
    unit = (array + 1) / 2 if is_float and (signed or low < -_SLACK) else array
    return np.rint(unit.clip(0, 1) * 255.0).astype(np.uint8)


def _as_numpy(item: Any) -> np.ndarray:
    if hasattr(item, "detach"):  # A tensor, which may have a gradient, be on a GPU or be bfloat16.
        item = item.detach().cpu()
        item = item.float() if item.is_floating_point() else item
    return np.asarray(item)

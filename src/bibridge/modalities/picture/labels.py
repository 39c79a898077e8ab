"""A side whose values name classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from PIL import Image

from bibridge.modalities.picture.content import Content, hues_of, is_grey_or_colour, repeated, resized
from bibridge.modalities.picture.picture import Picture, Size
from bibridge.runtime.errors import BibridgeError, warn

# Shares of a label map's pixels that are none of its classes: as at smoothed borders, and as in no label map.
_FEW_STRAYS, _MOST_STRAYS = 0.05, 0.25
_NEAR_COLOUR = 48
_NUMBERS_PER_PASS = 2**22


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
            raise BibridgeError(f"{flat.title} is {flat.words}, and the model knows {self.words}.")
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
        own = self._colours_of_classes
        colours = _colours_of(keys, flat.is_colour, flat.dtype, _on_white(flat))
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
        plane = resized(conformed.values[..., 0].astype(np.float32), size, *[Image.Resampling.NEAREST] * 2)
        return plane.astype(np.float16)[..., None]

    def values(self, pixels: np.ndarray, size: Size | None = None) -> np.ndarray:
        """In resizing, each pixel takes the class that weighs most around it, which rounds the steps."""
        plane = np.nan_to_num(pixels[..., 0], nan=-1).astype(np.int16)
        if size and size != plane.shape[::-1]:
            plane = _smoothly_resized(plane, size)
        fill = self.classes[0] if self.fill is None else self.fill
        if self.is_colour:
            return np.vstack([unpacked(np.array(self.classes)), np.full(3, self.fill or 0, np.uint8)])[plane]
        return np.array([*self.classes, fill]).astype(self.dtype)[plane, None]

    def enlarged(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        return repeated(pixels, factor) if factor > 1 else pixels

    def reduced(self, pixels: np.ndarray, factor: int) -> np.ndarray:
        return pixels[factor // 2 :: factor, factor // 2 :: factor]

    def features(self, pixels: np.ndarray) -> np.ndarray:
        """One-hot."""
        one_hot = pixels == np.arange(len(self.classes), dtype=np.float16)
        return np.where(np.isnan(pixels), np.float32("nan"), one_hot)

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
            own = hues_of(np.arange(len(own)) * 0.618 % 1, 170) * (np.arange(len(own)) > 0)[:, None]
        return np.vstack([own, [128] * 3]).astype(np.uint8)


def _smoothly_resized(classes: np.ndarray, size: Size) -> np.ndarray:
    """A band of rows at a time."""
    regions = {
        number: Image.fromarray((classes == number).astype(np.float32)) for number in np.unique(classes)
    }
    result, rows = np.zeros(size[::-1], classes.dtype), max(1, 4 * _NUMBERS_PER_PASS // size[0])
    for top in range(0, size[1], rows):
        band = result[top : top + rows]
        box = 0, top * len(classes) / size[1], classes.shape[1], (top + len(band)) * len(classes) / size[1]
        best = np.zeros(band.shape, np.float32)
        for number, region in regions.items():
            weight = np.asarray(region.resize(band.shape[::-1], Image.Resampling.BILINEAR, box))
            band[weight > best] = number
            np.maximum(best, weight, out=best)
    return result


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
    every_index = np.arange(256, dtype=np.uint8)[None, :, None]
    return np.asarray(Picture(every_index, "YX", palette=picture.palette).rgb())[0]


def _colours_of(keys: np.ndarray, is_colour: bool, dtype: np.dtype, palette: np.ndarray | None) -> np.ndarray:
    """(N, 3) float64. A number counts as a grey."""
    if is_colour or palette is not None:
        return (unpacked(keys) if palette is None else palette[keys]).astype(np.float64)
    return keys.astype(np.float64)[:, None].repeat(3, 1) * (255 if dtype.kind == "b" else 1)

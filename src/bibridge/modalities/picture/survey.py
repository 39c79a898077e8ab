"""Finding out from the pictures themselves what one side of the pairs holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from bibridge.modalities.picture.arrays import stands_for_eight_bits, with_eight_bits
from bibridge.modalities.picture.content import Content, is_grey_or_colour, with_evident_fill
from bibridge.modalities.picture.labels import Labels, keys_of, packed
from bibridge.modalities.picture.picture import Picture
from bibridge.modalities.picture.tones import Tones
from bibridge.runtime.errors import BibridgeError

MOST_CLASSES = 256
# The share of a class's pixels that equal their neighbour. A drawing's smoothed edges have less, and a few counts
# of photons have less than even thin lines of a few classes.
_FLAT_SHARE, _FEW_CLASSES, _FLAT_SHARE_OF_FEW = 0.5, 16, 0.1
# More greys than this are a smooth ramp, however flat.
_MOST_GREY_CLASSES = 160
_ROWS_LOOKED_AT = 128
_WHITE_PERCENTILE = 99.9
_MOST_SPANS_FROM_ZERO = 1000


class SideSurvey:
    """Holds nothing that grows with the number of pictures."""

    def __init__(self, pages: str) -> None:
        """`pages` is what the pages of a stack are, "channels" or "slices"."""
        self._pages, self._signed, self._are_eight_bits, self._alpha_is_data = pages, False, False, False
        self._forms: dict[tuple, Picture] = {}
        """The corner of the first picture of each form."""
        self._ranges: dict[int, np.ndarray] = {}
        """By the number of channels: their least, greatest and white values."""
        self._fill: float | None = None
        self._pixel_sizes: dict[str, tuple[float, float]] = {}
        self._classes: set[tuple[int, int]] = set()
        """Each one's number or -1, and its colour."""
        self._crowded_at: str | None = None
        self._pixels, self._flat = Counter[int](), Counter[int]()

    def glance(self, pictures: Sequence[Picture]) -> None:
        """Settles from a few pictures how all are read."""
        pictures = [picture.with_pages_as(self._pages) for picture in pictures]
        deep = (picture for picture in pictures if picture.dtype not in (np.uint8, bool))
        self._are_eight_bits = all(map(stands_for_eight_bits, deep))
        self._signed = self._are_eight_bits and any(picture.values.min() < -0.01 for picture in pictures)
        if all(picture.has_alpha for picture in pictures):
            # Programs call any fourth band transparency. True transparency is mostly all or nothing.
            alphas = [picture.values[..., -1] for picture in pictures]
            opaque = sum((each == 255).sum() for each in alphas)
            self._alpha_is_data = 2 * opaque < sum(map(np.count_nonzero, alphas))

    def arranged(self, picture: Picture) -> Picture:
        picture = with_evident_fill(picture.with_pages_as(self._pages))
        return with_eight_bits(picture, self._signed) if self._are_eight_bits else picture

    def add(self, picture: Picture, closely: bool) -> None:
        """Every `arranged` picture must be added, so that no class is missed. Some are also looked at `closely`."""
        form = picture.dtype, picture.channels, picture.is_colour, picture.has_alpha, picture.palette is None
        corner = picture.slices()[0].part(np.s_[:1], np.s_[:1])
        self._forms.setdefault(form, replace(corner, values=corner.values.copy()))
        self._fill = picture.fill if self._fill is None else self._fill
        if pixel_size := picture.calibration.pixel_size:
            size, unit = pixel_size
            least, most = self._pixel_sizes.get(unit, (size, size))
            self._pixel_sizes[unit] = min(least, size), max(most, size)
        for flat in picture.slices():
            if flat.dtype.itemsize > 1 or flat.dtype.kind == "i":
                self._add_range(flat)
            if self._crowded_at is None and not self._add_classes(flat, closely):
                self._crowded_at = picture.name

    def _add_range(self, flat: Picture) -> None:
        missing, step = flat.missing(), max(1, flat.size[1] // _ROWS_LOOKED_AT)
        unseen = np.full((flat.channels, 3), [np.inf, -np.inf, -np.inf])
        ranges = self._ranges.setdefault(flat.channels, unseen)
        for channel, (low, high, white) in enumerate(ranges):
            plane = flat.values[..., channel]
            if (known := plane if missing is None else plane[~missing[..., channel]]).size:
                bright = np.percentile(known[::step], _WHITE_PERCENTILE)
                ranges[channel] = min(low, known.min()), max(high, known.max()), max(white, bright)

    def _add_classes(self, flat: Picture, closely: bool) -> bool:
        """Whether the side can still be one of labels."""
        if not self._is_simple(flat) or (flat.channels > 1 and flat.dtype != np.uint8):
            return False
        some = keys_of(flat.part(np.s_[:: max(1, flat.size[1] // _ROWS_LOOKED_AT)], np.s_[:]))
        if len(np.unique(some)) > MOST_CLASSES + 1:
            return False
        missing = flat.missing()
        found = np.unique(keys_of(flat) if missing is None else keys_of(flat)[~missing.all(2)])
        are_whole = found.dtype.kind != "f" or not ((found % 1).any() or (abs(found) > 2**24).any())
        if len(found) > MOST_CLASSES or not are_whole:
            return False
        numbers = found.astype(np.int64)
        if flat.is_colour:
            numbers, colours = np.full_like(numbers, -1), numbers
        elif flat.palette is not None:
            colours = packed(np.pad(flat.palette, [(0, 256), (0, 0)]))[numbers]
        else:
            colours = numbers.clip(0, 255) * 0x010101 * (255 if flat.dtype.kind == "b" else 1)
        self._classes |= set(zip(numbers.tolist(), colours.tolist(), strict=True))
        if closely:
            like_neighbour = some[:, 1:][some[:, 1:] == some[:, :-1]]
            for counter, kept in ((self._pixels, some), (self._flat, like_neighbour)):
                keys, counts = np.unique(kept[np.isin(kept, found)], return_counts=True)
                counter.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
        return min((len(set(each)) for each in zip(*self._classes, strict=True)), default=0) <= MOST_CLASSES

    def _is_simple(self, picture: Picture) -> bool:
        """Whether it is one that a viewer shows whole."""
        return is_grey_or_colour(picture) and not (picture.has_alpha and self._alpha_is_data)

    @property
    def pixel_sizes(self) -> tuple[float, float, str] | None:
        return next(((*sizes, unit) for unit, sizes in self._pixel_sizes.items()), None)

    def content(self, kind: str, setting: str) -> Content:
        """`kind` is the value of the user's `setting`."""
        forms = list(self._forms.values())
        are_plain = all(self._is_simple(each) and each.dtype in (np.uint8, bool) for each in forms)
        kinds = {(each.channels, each.dtype.itemsize == 1): each for each in forms}
        if len(kinds) > 1 and not are_plain:
            has = (f"{each.name} has {each.words.partition(' with ')[2]}" for each in kinds.values())
            raise BibridgeError(f"On one side, {', and '.join(has)}. Give all one depth and channel count.")
        dtype = np.result_type(*(each.dtype for each in forms))
        is_colour = any(each.is_colour or each.palette is not None for each in forms)
        fill = self._fill if self._fill is None or dtype.kind == "f" or _holds(dtype, self._fill) else None
        shared: dict = {"fill": None if fill is None or np.isnan(fill) else fill, "signed": self._signed}
        labels = None if self._crowded_at or not self._classes else self._labels(forms, dtype, shared)
        if kind == "labels" and labels is None:
            raise BibridgeError(
                f"{setting} is labels, but with {self._crowded_at or forms[0].name} that side has more than "
                f"{MOST_CLASSES} colours. Save label maps as PNG, and resize them by nearest neighbour."
            )
        if labels and (kind == "labels" or (kind == "auto" and self._looks_like_labels(labels, is_colour))):
            return labels
        if are_plain:
            channels = 3 if is_colour else 1
            return Tones(
                dtype="uint8", is_colour=is_colour, low=[0] * channels, high=[255] * channels, **shared
            )
        return self._tones(forms[0], dtype, shared)

    def _tones(self, first: Picture, dtype: np.dtype, shared: dict) -> Tones:
        ranges = self._ranges.get(first.channels, np.full((first.channels, 3), [0, 255, 255]))
        if not np.isfinite(ranges).all():
            raise BibridgeError(f"A channel is missing in every pixel of {first.name}, and of its side.")
        if first.is_colour:
            ranges[:3] = ranges[:3, 0].min(), *ranges[:3, 1:].max(0)
        low, high, white = ranges.T.tolist()
        is_far = np.abs(ranges[:, 0]) > _MOST_SPANS_FROM_ZERO * (ranges[:, 1] - ranges[:, 0])
        return Tones(
            dtype="uint8" if dtype.kind == "b" else dtype.name,
            is_colour=first.is_colour,
            low=low,
            high=high,
            white=white,
            offset=(ranges[:, 0] * is_far).tolist() if is_far.any() and dtype.itemsize > 2 else None,
            has_alpha=first.has_alpha,
            axes=first.axes,
            **shared,
        )

    def _labels(self, forms: Sequence[Picture], dtype: np.dtype, shared: dict) -> Labels | None:
        numbers, colours = (sorted(set(each)) for each in zip(*self._classes, strict=True))
        palettes = [each.palette for each in forms if each.palette is not None]
        if not palettes and not any(each.is_colour for each in forms):
            if len({each.dtype.kind == "b" for each in forms}) > 1:
                numbers = [colour & 255 for colour in colours]
            return Labels(dtype=dtype.name, classes=numbers, **shared)
        if len(palettes) == len(forms) and len(numbers) == len(self._classes):
            # All files agree on each index's colour, so the index is the class, even where two share a colour.
            palette = packed(palettes[0]).tolist() + [0] * (numbers[-1] + 1 - len(palettes[0]))
            for number, colour in self._classes:
                palette[number] = colour
            return Labels(dtype="uint8", classes=numbers, palette=palette, **shared)
        if len(colours) > MOST_CLASSES:
            return None
        if len(palettes) == len(forms):
            return Labels(dtype="uint8", classes=list(range(len(colours))), palette=colours, **shared)
        return Labels(dtype="uint8", is_colour=True, classes=colours, **shared)

    def _looks_like_labels(self, labels: Labels, is_colour: bool) -> bool:
        count = len(labels.classes)
        flatness = median([self._flat[key] / pixels for key, pixels in self._pixels.items()] or [0])
        if count <= _FEW_CLASSES:
            return is_colour or count <= 2 or flatness >= _FLAT_SHARE_OF_FEW
        return flatness >= _FLAT_SHARE and (is_colour or count <= _MOST_GREY_CLASSES)


def _holds(dtype: np.dtype, value: float) -> bool:
    return dtype.kind in "ui" and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max

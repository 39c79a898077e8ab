"""Finding out from the pictures themselves what format a side has, and at what size a pair is best learned."""

from collections import Counter, defaultdict
from statistics import fmean, median

import numpy as np
from PIL import Image

from bibridge.modalities.picture.formats import (
    DEEP_MODES,
    Format,
    Labels,
    Scale,
    Size,
    Tones,
    keys_of,
    packed,
)
from bibridge.runtime.errors import BibridgeError

MOST_CLASSES = 256
# Up to here any colours are classes. Beyond, most must lie in flat regions, which a drawing's smoothed edges do not.
_FEW_COLOURS, _FLAT_SHARE = 16, 0.5
# More greys than this are a smooth ramp, however flat.
_MOST_GREY_CLASSES = 160
_ROWS_FOR_FLATNESS = 128
_LARGEST_SIZE = 1024
_SHARED_DETAIL = 0.3


class SideSurvey:
    """Holds nothing that grows with the number of pictures."""

    def __init__(self) -> None:
        self._modes: dict[str, str] = {}
        self._keys: set[int] = set()
        self._crowded_at: str | None = None
        self._palette: list[int] = []
        self._low, self._high = np.inf, -np.inf
        self._pixels, self._flat = Counter[int](), Counter[int]()

    def add(self, picture: Image.Image, name: str, closely: bool) -> None:
        """Every picture must be added, so that no class is missed. Some are also looked at `closely`."""
        self._modes.setdefault(picture.mode, name)
        if picture.mode in DEEP_MODES:
            low, high = np.asarray(picture).min(), np.asarray(picture).max()
            self._low, self._high = min(self._low, float(low)), max(self._high, float(high))
        if self._crowded_at is not None:
            return
        keys = _distinct(picture)
        if keys is None or len(self._keys | keys) > MOST_CLASSES:
            self._crowded_at = name
            return
        self._keys |= keys
        if picture.mode == "P" and not self._palette:
            self._palette = packed(np.reshape(picture.getpalette() or [], (-1, 3))).tolist()
        if closely:
            some = (picture.width, min(picture.height, _ROWS_FOR_FLATNESS))
            rows = keys_of(picture.resize(some, Image.Resampling.NEAREST))
            for counter, kept in ((self._pixels, rows), (self._flat, rows[:, 1:][np.diff(rows) == 0])):
                found, counts = np.unique(kept, return_counts=True)
                counter.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))

    def format(self, kind: str, setting: str) -> Format:
        """`kind` is the value of the user's `setting`."""
        deep = [mode for mode in DEEP_MODES if mode in self._modes]
        if deep and (plain := [name for mode, name in self._modes.items() if mode not in DEEP_MODES]):
            raise BibridgeError(
                f"{self._modes[deep[0]]} has more than 8 bits, and {plain[0]} on the same side has 8. "
                "Save all the pictures of a side at one depth."
            )
        if kind == "labels" and self._crowded_at is not None:
            raise BibridgeError(
                f"{setting} is labels, but with {self._crowded_at} that side has more than {MOST_CLASSES} colours. "
                "Save label maps as PNG, and resize them by nearest neighbour."
            )
        is_grey = self._modes.keys() <= {"1", "L"}
        if kind == "tones" or (kind == "auto" and not self._looks_like_labels(is_grey or bool(deep))):
            return Tones(deep[-1], self._low, self._high) if deep else Tones("L" if is_grey else "RGB")
        keys = sorted(self._keys)
        if set(self._modes) == {"P"}:
            return Labels("P", keys, self._palette if self._keys <= set(self._palette) else keys)
        mode = deep[-1] if deep else "1" if set(self._modes) == {"1"} else "L" if is_grey else "RGB"
        return Labels(mode, keys, [])

    def _looks_like_labels(self, is_grey: bool) -> bool:
        if self._crowded_at is not None or (is_grey and len(self._keys) > _MOST_GREY_CLASSES):
            return False
        flatness = [self._flat[key] / count for key, count in self._pixels.items()]
        return len(self._keys) <= _FEW_COLOURS or median(flatness or [0]) >= _FLAT_SHARE


class SizeSurvey:
    """Small pictures show a crop the whole scene, which labelling and drawing need.

    Where the two sides share their fine detail, as in denoising or colouring, scaling down would lose what the
    source gives for free. So the size doubles for as long as they do.
    """

    def __init__(self, least: int) -> None:
        self._least = least
        self.sides = Counter[int]()
        """How many pairs have each shorter side."""
        self._agreement: dict[int, list[float]] = defaultdict(list)

    def add(self, first: Image.Image, second: Image.Image, closely: bool) -> None:
        shorter = min(first.size)
        self.sides[shorter] += 1
        size = self._least
        while closely and size < min(shorter, _LARGEST_SIZE):
            size *= 2
            working = Scale(size, shorter).working(first.size)
            one, other = _finest_detail(first, working), _finest_detail(second, working)
            self._agreement[size].append(float(one @ other))

    def scale(self, asked: int | None) -> Scale:
        size = self._least
        while abs(fmean(self._agreement.get(2 * size, [0]))) >= _SHARED_DETAIL:
            size *= 2
        return Scale(min(asked or size, max(self.sides)), max(self.sides))

    def usual_side(self) -> int:
        """The median."""
        sides = sorted(self.sides)
        passed = np.cumsum([self.sides[side] for side in sides])
        return sides[int(np.searchsorted(passed, passed[-1] / 2))]


def _distinct(picture: Image.Image) -> set[int] | None:
    """None where there are too many to be classes."""
    if picture.mode in DEEP_MODES:
        values = np.unique(np.asarray(picture))
        return set(map(int, values)) if len(values) <= MOST_CLASSES and not (values % 1).any() else None
    counted = picture.convert("RGB").getcolors(MOST_CLASSES)
    return None if counted is None else set(packed(np.array([colour for _, colour in counted])).tolist())


def _finest_detail(picture: Image.Image, size: Size) -> np.ndarray:
    """What halving that size would lose of the brightness, as a unit vector."""
    grey = np.asarray(picture if picture.mode in DEEP_MODES else picture.convert("L"), np.float32)
    fine = Image.fromarray(grey).resize(size, Image.Resampling.BOX)
    detail = (np.asarray(fine) - np.asarray(fine.reduce(2).resize(size, Image.Resampling.BICUBIC))).ravel()
    return detail / (np.linalg.norm(detail) or 1)

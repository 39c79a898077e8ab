"""One look at every pair, and from it the codecs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bibridge.data.holding_out import draw_splits
from bibridge.data.sources import SPLITS, Skip, Split
from bibridge.modalities.picture.codec import LabelCodec, PictureCodec, ToneCodec
from bibridge.modalities.picture.formats import Format, Labels, Scale, Tones
from bibridge.modalities.picture.survey import SideSurvey, SizeSurvey
from bibridge.runtime.console import track
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.tasks.pictures.crops import cropped
from bibridge.tasks.pictures.entries import Entry, PicturePairs, Pictures
from bibridge.tasks.pictures.settings import PictureSettings

_PAIRS_FITTED = 128
_PIXELS_FITTED = 2**21
# A crop is smaller than its picture, so that it can move.
_CROP_SHARE, _CROP_MULTIPLE = 7 / 8, 8


@dataclass(frozen=True)
class SplitPairs:
    """The pairs, each with its split."""

    pairs: PicturePairs
    settings: PictureSettings

    @cached_property
    def named(self) -> np.ndarray:
        """The rank of the split that the data itself gives each entry."""
        return np.fromiter((SPLITS.index(entry.split or "train") for entry in self.pairs.entries()), np.int64)

    @cached_property
    def splits(self) -> np.ndarray:
        return draw_splits(self.named, self.settings)

    def read(self) -> Iterator[tuple[Entry, Split, int] | Skip]:
        """An entry comes with its place among all that is read."""
        splits = iter(self.splits)
        for place, thing in enumerate(self.pairs.read()):
            yield thing if isinstance(thing, Skip) else (thing, next(splits), place)

    def some(self, split: str, count: int) -> Iterator[Entry]:
        """Spread evenly over the split, which may be "all"."""
        offered = np.flatnonzero((self.splits == split) | (split == "all"))
        chosen = set(
            offered[np.linspace(0, len(offered) - 1, min(count, len(offered))).round().astype(int)].tolist()
        )
        return (entry for place, entry in enumerate(self.pairs.entries()) if place in chosen)


def loaded(entries: Iterator[Entry]) -> Iterator[Pictures]:
    return (pictures for entry in entries if not isinstance(pictures := entry.load(), Skip))


class Survey:
    def __init__(self, data: SplitPairs) -> None:
        self.data, self.skips, self.counts = data, list[Skip](), Counter[str]()
        self._sides = SideSurvey(), SideSurvey()
        self.sizes = SizeSurvey(round(data.settings.crop / _CROP_SHARE))
        stride = -(-int((data.splits == "train").sum()) // _PAIRS_FITTED)
        for thing in track(data.read(), "Reading the pictures", len(data.splits)):
            if isinstance(thing, Skip) or isinstance(pictures := thing[0].load(), Skip):
                self.skips.append(thing if isinstance(thing, Skip) else pictures)  # type: ignore[arg-type]
                continue
            entry, split, _ = thing
            closely = split == "train" and self.counts[split] % stride == 0
            self.counts[str(split)] += 1
            self.sizes.add(*pictures, closely)
            for side, picture in zip(self._sides, pictures, strict=True):
                side.add(picture, entry.item, closely)

    def formats(self) -> tuple[Format, Format]:
        settings = self.data.settings
        require_enough(self.data.pairs.name, self.counts["train"], self.skips)
        return (
            self._sides[0].format(settings.source_kind, "pictures.source_kind"),
            self._sides[1].format(settings.target_kind, "pictures.target_kind"),
        )

    def codecs(self) -> tuple[PictureCodec, PictureCodec]:
        formats, scale = self.formats(), self.sizes.scale(self.data.settings.size)
        room = int(min(scale.size, self.sizes.usual_side()) * _CROP_SHARE)
        crop = min(self.data.settings.crop, max(_CROP_MULTIPLE, room - room % _CROP_MULTIPLE))
        source, target = (
            _codec(format, scale, crops)
            for format, crops in zip(formats, self._crops(formats, scale, crop), strict=True)
        )
        return source, target

    def _crops(self, formats: Sequence[Format], scale: Scale, crop: int) -> Iterator[np.ndarray]:
        """(N, crop, crop, channels) of each side, from the training pairs alone."""
        wanted, random = max(1, _PIXELS_FITTED // crop**2), np.random.default_rng(0)
        pairs = min(wanted, _PAIRS_FITTED, self.counts["train"])
        crops = [
            cropped(pixels, crop, self.data.settings.flip, random)
            for pictures in loaded(self.data.some("train", pairs + len(self.skips)))
            for pixels in [working_pixels(formats, scale, pictures)]
            for _ in range(max(1, wanted // (pairs + len(self.skips))))
        ]
        return (np.stack(side) for side in zip(*crops, strict=True))


def working_pixels(
    formats: Sequence[Format], scale: Scale, pictures: Pictures, name: str = "A picture"
) -> list[np.ndarray]:
    size = scale.working(pictures[0].size)
    return [format.pixels(picture, size, name) for format, picture in zip(formats, pictures, strict=True)]


def require_enough(name: str, training: int, skips: Sequence[Skip]) -> None:
    if not training:
        why = f"Skipped: {in_words(skips)}." if skips else "Every pair is held out. Change the splits."
        raise BibridgeError(f"There is no pair of pictures to train on in {name}. {why}")


def in_words(skips: Sequence[Skip]) -> str:
    """A few of each reason."""
    by_reason: dict[str, list[str]] = {}
    for skip in skips:
        by_reason.setdefault(skip.reason, []).append(skip.item + (f" ({skip.detail})" if skip.detail else ""))
    return "; ".join(f"{reason}: {some_of(items, 3)}" for reason, items in by_reason.items())


def _codec(format: Format, scale: Scale, crops: np.ndarray) -> PictureCodec:
    if isinstance(format, Labels):
        return LabelCodec.of(format, scale, crops.shape[1])
    assert isinstance(format, Tones)
    return ToneCodec.of(format, scale, crops)

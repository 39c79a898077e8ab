"""One look at every pair, and from it the codecs."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from bibridge.data.sources import Skip
from bibridge.data.store_writer import require_training_pairs
from bibridge.layouts.splits import SplitPairs
from bibridge.modalities.picture.codec import LabelCodec, PictureCodec, ToneCodec
from bibridge.modalities.picture.formats import Format, Labels, Scale, Tones
from bibridge.modalities.picture.survey import SideSurvey, SizeSurvey
from bibridge.runtime.console import track
from bibridge.tasks.pictures.crops import cropped
from bibridge.tasks.pictures.entries import Entry, Pictures
from bibridge.tasks.pictures.settings import PictureSettings

_PAIRS_FITTED = 128
_PIXELS_FITTED = 2**21
# A crop is smaller than its picture, so that it can move.
_CROP_SHARE, _CROP_MULTIPLE = 7 / 8, 8


def loaded(entries: Iterator[Entry]) -> Iterator[Pictures]:
    return (pictures for entry in entries if not isinstance(pictures := entry.load(), Skip))


class Survey:
    def __init__(self, data: SplitPairs, settings: PictureSettings) -> None:
        self.data, self.settings, self.skips, self.counts = data, settings, list[Skip](), Counter[str]()
        self._sides = SideSurvey(), SideSurvey()
        self.sizes = SizeSurvey(round(settings.crop / _CROP_SHARE))
        stride = -(-int((data.splits == "train").sum()) // _PAIRS_FITTED)
        for entry in track(data.source().read(), "Reading the pictures", len(data.splits)):
            if isinstance(entry, Skip):
                self.skips.append(entry)
                continue
            if isinstance(pictures := entry.load(), Skip):
                self.skips.append(pictures)
                continue
            closely = entry.split == "train" and self.counts["train"] % stride == 0
            self.counts[entry.split] += 1
            self.sizes.add(*pictures, closely)
            for side, picture in zip(self._sides, pictures, strict=True):
                side.add(picture, entry.item, closely)

    def formats(self) -> tuple[Format, Format]:
        settings = self.settings
        require_training_pairs(self.data.pairs.name, self.counts["train"], self.skips)
        return (
            self._sides[0].format(settings.source_kind, "pictures.source_kind"),
            self._sides[1].format(settings.target_kind, "pictures.target_kind"),
        )

    def codecs(self) -> tuple[PictureCodec, PictureCodec]:
        formats, scale = self.formats(), self.sizes.scale(self.settings.size)
        room = int(min(scale.size, self.sizes.usual_side()) * _CROP_SHARE)
        crop = min(self.settings.crop, max(_CROP_MULTIPLE, room - room % _CROP_MULTIPLE))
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
            cropped(pixels, crop, self.settings.flip, random)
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


def _codec(format: Format, scale: Scale, crops: np.ndarray) -> PictureCodec:
    if isinstance(format, Labels):
        return LabelCodec.of(format, scale, crops.shape[1])
    assert isinstance(format, Tones)
    return ToneCodec.of(format, scale, crops)

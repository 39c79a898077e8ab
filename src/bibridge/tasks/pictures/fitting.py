"""One look at every pair, and from it the codecs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from bibridge.data.sources import Skip
from bibridge.data.store_writer import require_training_pairs
from bibridge.layouts.splits import SplitPairs
from bibridge.modalities.picture.codec import LabelCodec, PictureCodec, ToneCodec, own_channels
from bibridge.modalities.picture.content import Content
from bibridge.modalities.picture.labels import Labels
from bibridge.modalities.picture.picture import PAGES, UnreadableImage
from bibridge.modalities.picture.scale import Scale, lags_within, texture_of
from bibridge.modalities.picture.survey import SideSurvey
from bibridge.modalities.picture.tones import Tones
from bibridge.runtime.console import track
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.pictures.crops import cropped, middles
from bibridge.tasks.pictures.entries import Entry, Pictures, factors_of
from bibridge.tasks.pictures.settings import PictureSettings
from bibridge.tasks.pictures.symmetry import Symmetry

_PAIRS_GLANCED_AT, _NUMBERS_GLANCED_AT = 32, 2**26
_PAIRS_FITTED, _PIXELS_FITTED = 128, 2**20
_SIDE_FOR_TEXTURE = 1024


def pixels_of(entries: Iterable[Entry], codecs: Sequence[PictureCodec]) -> Iterator[list[np.ndarray]]:
    return (pixels for entry in entries if not isinstance(pixels := entry.pixels(codecs), Skip))


class Survey:
    def __init__(self, data: SplitPairs, settings: PictureSettings) -> None:
        self.data, self.settings, self.skips, self.counts = data, settings, list[Skip](), Counter[str]()
        self.shorter_sides = Counter[int]()
        """How many pairs have each, on their finer side."""
        self._glance()
        stride = -(-int((data.splits == "train").sum()) // _PAIRS_FITTED)
        for entry in track(data.source().read(), "Reading the pictures", len(data.splits)):
            if isinstance(entry, Skip):
                self.skips.append(entry)
                continue
            if isinstance(pictures := entry.load(self._sides, self._factors), Skip):
                self.skips.append(pictures)
                continue
            closely = entry.split == "train" and self.counts["train"] % stride == 0
            self.counts[entry.split] += 1
            self.shorter_sides[min(pictures[0].size) * self._factors[0]] += 1
            for side, picture in zip(self._sides, pictures, strict=True):
                side.add(picture, closely)

    def _glance(self) -> None:
        """A few pairs settle how all are read."""
        some, numbers = list[Pictures](), 0
        for entry in self.data.some("all", _PAIRS_GLANCED_AT):
            with suppress(UnreadableImage):
                some.append(entry.read())
                numbers += sum(side.values.size for side in some[-1])
            if numbers > _NUMBERS_GLANCED_AT:
                break
        self._sides = [SideSurvey(pages) for pages in _pages(some, self.settings.pages)]
        for side, pictures in zip(self._sides, zip(*some, strict=True), strict=False):
            side.glance(pictures)
        factors = Counter(filter(None, (factors_of(*pair) for pair in some)))
        self._factors = max(factors, key=lambda each: (factors[each], each == (1, 1)), default=(1, 1))

    def contents(self) -> tuple[Content, Content]:
        require_training_pairs(self.data.pairs.name, self.counts["train"], self.skips)
        return (
            self._sides[0].content(self.settings.source_kind, "pictures.source_kind"),
            self._sides[1].content(self.settings.target_kind, "pictures.target_kind"),
        )

    def codecs(self) -> tuple[PictureCodec, PictureCodec]:
        """What they learn of the values, they learn from the training pairs alone."""
        contents, sides = self.contents(), sorted(self.shorter_sides.elements())
        scale = Scale(min(self.settings.size or sides[-1], sides[-1]), sides[-1], sides[len(sides) // 2])
        usual = min(scale.size, sides[len(sides) // 2])
        crop = _crop_side(self.settings.crop, usual)
        shape = max(map(own_channels, contents)), crop, crop
        drafts = [
            (LabelCodec if isinstance(content, Labels) else ToneCodec)(
                content, replace(scale, factor=factor, pixel_sizes=side.pixel_sizes), shape
            )
            for content, factor, side in zip(contents, self._factors, self._sides, strict=True)
        ]
        pairs = min(_PAIRS_FITTED, self.counts["train"])
        crops_per_pair, lags = max(1, _PIXELS_FITTED // crop**2 // pairs), lags_within(usual)
        symmetry, random = Symmetry(contents), np.random.default_rng(0)
        crops, textures = list[list[np.ndarray]](), list[list[np.ndarray]]()
        for pixels in islice(pixels_of(self.data.some("train", pairs + len(self.skips)), drafts), pairs):
            symmetry.add(pixels)
            crops += [cropped(pixels, crop, (), random) for _ in range(crops_per_pair)]
            windows = zip(middles(pixels, _SIDE_FOR_TEXTURE), contents, strict=True)
            textures.append([texture_of(each, lags, isinstance(of, Labels)) for each, of in windows])
        of_each_side = zip(drafts, zip(*crops, strict=True), zip(*textures, strict=True), strict=True)
        source, target = (_fitted(draft, np.stack(own), seen, symmetry) for draft, own, seen in of_each_side)
        return source, target


def _crop_side(asked: int, usual: int) -> int:
    """It leaves room to move, since pictures that always lie alike are learned by heart.

    Below three of the network's coarsest cells it does not, for none of them would have neighbours all round.
    """
    cell = PictureCodec.multiple
    side = min(asked, usual - cell if usual >= 4 * cell else usual)
    return max(cell, side // cell * cell)


def _fitted(
    draft: PictureCodec, crops: np.ndarray, textures: Sequence[np.ndarray], symmetry: Symmetry
) -> PictureCodec:
    content = draft.content
    scale = replace(draft.scale, shows_scenes=symmetry.shows_scenes).with_textures(textures)
    if isinstance(content, Labels):
        return LabelCodec(content, scale, draft.shape, symmetry.flips, **LabelCodec.codes_for(content))
    assert isinstance(content, Tones)
    moments = ToneCodec.moments(content, crops.reshape(-1, content.channels))
    return ToneCodec(content, scale, draft.shape, symmetry.flips, **moments)


def _pages(pairs: Sequence[Pictures], asked: str | None) -> list[str]:
    """What the pages of each side are. Slices have partners, so pages without any are channels."""
    for pair in pairs:
        first, second = pair
        unsure = [PAGES in side.axes and side.channels == 1 for side in pair]
        if len(first.stack) != len(second.stack):
            deeper = len(second.stack) > len(first.stack)
            if asked == "channels" or (unsure[deeper] and not asked):
                return ["slices", "channels"] if deeper else ["channels", "slices"]
        elif all(unsure) and not asked:
            raise BibridgeError(
                f"{first.name} has {first.stack[-1]} pages, and does not say whether they are channels of one picture "
                "or slices of a stack. Add --pages channels or --pages slices."
            )
    return [asked or "slices"] * 2

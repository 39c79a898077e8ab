"""The store of paired pictures. They keep their own shapes on the disk, and training reads only its crops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bibridge.config.presets import flatten
from bibridge.data.batches import Batch
from bibridge.data.shards import Encoded
from bibridge.data.sources import PairSource, Skip, in_threads_if_slow
from bibridge.data.store import Store, StoredItems
from bibridge.data.store_writer import Encoding
from bibridge.layouts.splits import SplitPairs, training_hashes
from bibridge.modalities.picture.codec import PictureCodec, picture_codecs
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.tasks.pictures.crops import batch_of, cropped
from bibridge.tasks.pictures.entries import Entry
from bibridge.tasks.pictures.fitting import Survey
from bibridge.tasks.pictures.settings import PictureSettings

_NOT_ENCODING = {"source", "target", "encoding", "flip", "pages"}
_WINDOWS = 128


class PictureEncoding(Encoding[Entry]):
    noun, items_per_pass = "pairs", 4

    def __init__(self, data: SplitPairs, settings: PictureSettings, trained: Codecs | None) -> None:
        self.data, self.pictures, self.trained = data, settings, trained
        self.settings = flatten({"pictures": settings.model_dump(mode="json", exclude=_NOT_ENCODING)})

    def fit(self, source: PairSource[Entry]) -> tuple[Codecs, dict[str, Any]]:
        say(f"Reading {source.name} ({source.format}).")
        codecs = picture_codecs(self.trained) if self.trained else Survey(self.data, self.pictures).codecs()
        hashes = training_hashes(self.data.contents, self.data.splits)
        return Codecs(*codecs), {"images_per_shard": 256} | hashes

    def encoder(self, store: Store) -> Callable[[list[Entry]], Encoded]:
        load = partial(Entry.pixels, codecs=picture_codecs(store.codecs))

        def encode(entries: list[Entry]) -> Encoded:
            loaded = list(zip(entries, in_threads_if_slow(load, entries), strict=True))
            kept = [(entry, pixels) for entry, pixels in loaded if not isinstance(pixels, Skip)]
            return Encoded(
                [entry.split or "train" for entry, _ in kept],
                {f"x{side}": [pixels[side] for _, pixels in kept] for side in (0, 1)},
                [skip for _, skip in loaded if isinstance(skip, Skip)],
            )

        return encode

    def describe(self, store: Store) -> None:
        names, (source, target) = self.data.pairs.sides, picture_codecs(store.codecs)
        say(f"Source ({names[0]}): {source.content.words}. Target ({names[1]}): {target.content.words}.")
        say(scale_in_words(source))


def scale_in_words(codec: PictureCodec) -> str:
    scale, crop = codec.scale, codec.shape[1]
    if scale.size >= scale.largest:
        return f"The model works at the pictures' own resolution, and learns from crops of {crop} pixels."
    return (
        f"The model works at {scale.size} pixels on the shorter side, learns from crops of {crop}, and scales its "
        "results back up."
    )


@dataclass(frozen=True)
class StoredCrops:
    """`PairStream` of random crops. A crop depends on the seed and its position alone."""

    pairs: StoredItems
    crop: int
    flips: Sequence[int]

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, positions: np.ndarray) -> Batch:
        crops = [
            cropped(pixels, self.crop, self.flips, np.random.default_rng([self.pairs.seed, position]))
            for position, pixels in zip(positions.tolist(), self.whole(positions), strict=True)
        ]
        return batch_of(crops)

    def whole(self, positions: np.ndarray) -> Iterator[list[np.ndarray]]:
        """(slices, H, W, channels) of each side."""
        return ([side.reshape(-1, *side.shape[-3:]) for side in pair] for pair in self.pairs.take(positions))

    def windows(self, side: int, unit: int) -> Iterator[list[np.ndarray]]:
        """(H, W, channels) of each side, from every pair alike. Few large pairs give several each."""
        pairs, random = min(len(self), _WINDOWS), np.random.default_rng(0)
        for pixels in self.whole(np.arange(pairs)):
            slices, height, width = pixels[0].shape[:3]
            for _ in range(min(_WINDOWS // pairs, slices * -(-height // side) * -(-width // side))):
                rooms = (max(0, length - side) for length in (height, width))
                top, left = (random.integers(room // unit + 1) * unit for room in rooms)
                place = random.integers(slices)
                yield [np.array(each[place, top : top + side, left : left + side]) for each in pixels]


def live_crop(
    codecs: Sequence[PictureCodec], flips: Sequence[int], entry: Entry, random: np.random.Generator
) -> list[np.ndarray] | Skip:
    pixels = entry.pixels(codecs)
    return pixels if isinstance(pixels, Skip) else cropped(pixels, codecs[0].shape[1], flips, random)

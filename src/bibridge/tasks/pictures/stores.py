"""The store of paired pictures. They keep their own shapes on the disk, and training reads only its crops."""

from collections.abc import Callable, Sequence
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
from bibridge.layouts.splits import SplitPairs
from bibridge.modalities.picture.codec import picture_codecs
from bibridge.modalities.picture.formats import Format, Scale
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.tasks.pictures.crops import batch_of, cropped
from bibridge.tasks.pictures.entries import Entry
from bibridge.tasks.pictures.fitting import Survey, working_pixels
from bibridge.tasks.pictures.settings import PictureSettings

_NOT_ENCODING = {"source", "target", "encoding", "flip"}


class PictureEncoding(Encoding[Entry]):
    noun, items_per_pass = "pairs", 4

    def __init__(self, data: SplitPairs, settings: PictureSettings, trained: Codecs | None) -> None:
        self.data, self.pictures, self.trained = data, settings, trained
        self.settings = flatten({"pictures": settings.model_dump(mode="json", exclude=_NOT_ENCODING)})

    def fit(self, source: PairSource[Entry]) -> tuple[Codecs, dict[str, Any]]:
        say(f"Reading {source.name} ({source.format}).")
        codecs = picture_codecs(self.trained) if self.trained else Survey(self.data, self.pictures).codecs()
        return Codecs(*codecs), {"images_per_shard": 256}

    def encoder(self, store: Store) -> Callable[[list[Entry]], Encoded]:
        codecs = picture_codecs(store.codecs)
        load = partial(_pixels, [codec.format for codec in codecs], codecs[0].scale)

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
        say(f"Source ({names[0]}): {source.format.words}. Target ({names[1]}): {target.format.words}.")
        say(scale_in_words(source.scale, source.shape[1]))


def scale_in_words(scale: Scale, crop: int) -> str:
    if scale.size >= scale.largest:
        return f"The model works at the pictures' own size, and learns from crops of {crop} pixels."
    return (
        f"The model works at {scale.size} pixels on the shorter side, learns from crops of {crop}, and scales its "
        f"results back up. --set pictures.size={scale.largest} keeps all the detail, and learns more slowly."
    )


@dataclass(frozen=True)
class StoredCrops:
    """`PairStream` of random crops. A crop depends on the seed and its position alone."""

    pairs: StoredItems
    crop: int
    flip: bool

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, positions: np.ndarray) -> Batch:
        crops = [
            cropped(pixels, self.crop, self.flip, np.random.default_rng([self.pairs.seed, position]))
            for position, pixels in zip(positions.tolist(), self.pairs.take(positions), strict=True)
        ]
        return batch_of(crops)


def live_crop(
    formats: Sequence[Format], scale: Scale, crop: int, flip: bool, entry: Entry, random: np.random.Generator
) -> list[np.ndarray] | Skip:
    pixels = _pixels(formats, scale, entry)
    return pixels if isinstance(pixels, Skip) else cropped(pixels, crop, flip, random)


def _pixels(formats: Sequence[Format], scale: Scale, entry: Entry) -> list[np.ndarray] | Skip:
    pictures = entry.load()
    return pictures if isinstance(pictures, Skip) else working_pixels(formats, scale, pictures, entry.item)

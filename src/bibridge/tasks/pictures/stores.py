"""The store of paired pictures. They keep their own shapes on the disk, and training reads only its crops."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bibridge.config.presets import flatten
from bibridge.data.batches import Batch
from bibridge.data.shards import ShardSummary, map_arrays, read_skips
from bibridge.data.shuffled_rows import ShuffledRows
from bibridge.data.sources import SPLITS, PairSource, Skip, Split
from bibridge.data.store import SKIPPED_FILE, Store
from bibridge.data.store_writer import Encoded, Encoding
from bibridge.modalities.picture.codec import picture_codecs
from bibridge.modalities.picture.formats import Format, Scale
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.tasks.pictures.crops import batch_of, cropped
from bibridge.tasks.pictures.entries import Entry
from bibridge.tasks.pictures.fitting import SplitPairs, Survey, in_words, require_enough, working_pixels
from bibridge.tasks.pictures.objects import RowReader

Item = tuple[Entry, Split, int]
_PIXELS_PER_SHARD = 2**21
_FEWEST_PER_SHARD = 8
_NOT_ENCODING = {"source", "target", "encoding", "flip"}
_OPEN_SHARDS = 64


class PictureEncoding(Encoding[Item]):
    """A shard has each side's pixels end to end, and for each pair its height, width and place in the data."""

    noun = "pairs"

    def __init__(self, data: SplitPairs, trained: Codecs | None) -> None:
        self.data, self.trained = data, trained
        self.settings = flatten({"pictures": data.settings.model_dump(mode="json", exclude=_NOT_ENCODING)})

    def fit(self, source: PairSource[Item]) -> tuple[Codecs, dict[str, Any]]:
        say(f"Reading {source.name} ({source.format}).")
        codecs = picture_codecs(self.trained) if self.trained else Survey(self.data).codecs()
        pairs = max(_FEWEST_PER_SHARD, _PIXELS_PER_SHARD // codecs[0].scale.size ** 2)
        return Codecs(*codecs), {"images_per_shard": pairs}

    def encoder(self, store: Store) -> Callable[[Iterable[Item | Skip]], Encoded]:
        codecs = picture_codecs(store.codecs)
        formats = [codec.format for codec in codecs]

        def encode(items: Iterable[Item | Skip]) -> Encoded:
            skips: list[Skip] = []
            pairs: list[tuple[int, int, list[np.ndarray]]] = []
            for item in items:
                if isinstance(item, Skip):
                    skips.append(item)
                elif isinstance(pictures := item[0].load(), Skip):
                    skips.append(pictures)
                else:
                    pixels = working_pixels(formats, codecs[0].scale, pictures, item[0].item)
                    pairs.append((SPLITS.index(item[1]), item[2], pixels))
            pairs.sort(key=lambda pair: pair[0])
            layout = [(*pixels[0].shape[:2], place) for _, place, pixels in pairs]
            arrays = {"layout": np.array(layout, np.int64).reshape(-1, 3)}
            for number, format in enumerate(formats):
                flat = (pixels[number].reshape(-1, format.channels) for *_, pixels in pairs)
                arrays[f"x{number}"] = np.concatenate([np.empty((0, format.channels), format.dtype), *flat])
            counts = Counter(SPLITS[split] for split, *_ in pairs)
            skipped = dict(Counter(skip.reason for skip in skips))
            return arrays, ShardSummary({split: counts[split] for split in SPLITS}, skipped=skipped), skips

        return encode

    def report(self, store: Store) -> None:
        pairs, (source, target) = store.pairs, picture_codecs(store.codecs)
        skips = [
            skip for folder, shard in store.shards.items() if shard.skipped for skip in read_skips(folder)
        ]
        require_enough(self.data.pairs.name, pairs["train"], skips)
        if skips:
            warn(f"Skipped {len(skips):,}, all listed in {store.folder / SKIPPED_FILE}. {in_words(skips)}.")
        say(f"Pairs: {pairs['train']:,} train, {pairs['validation']:,} validation, {pairs['test']:,} test.")
        names = self.data.pairs.sides
        say(f"Source ({names[0]}): {source.format.words}. Target ({names[1]}): {target.format.words}.")
        say(scale_in_words(source.scale, source.shape[1]))


def scale_in_words(scale: Scale, crop: int) -> str:
    if scale.size >= scale.largest:
        return f"The model works at the pictures' own size, and learns from crops of {crop} pixels."
    return (
        f"The model works at {scale.size} pixels on the shorter side, learns from crops of {crop}, and scales its "
        f"results back up. --set pictures.size={scale.largest} keeps all the detail, and learns more slowly."
    )


class StoredCrops:
    """`PairStream` of random crops. A crop depends on the seed and its position alone."""

    def __init__(self, store: Store, split: Split, seed: int, flip: bool) -> None:
        self._folders, self._seed, self._flip = list(store.shards), seed % 2**63, flip
        self._crop = store.codecs.x0.shape[1]
        ranges = [shard.rows_of(split) for shard in store.shards.values()]
        self._shards = np.repeat(np.arange(len(ranges), dtype=np.int32), list(map(len, ranges)))
        self._rows = np.fromiter((row for rows in ranges for row in rows), np.int32)
        self._order = ShuffledRows(self._shards, self._rows, seed)
        self._layout = lru_cache(_OPEN_SHARDS)(_read_layout)

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, positions: np.ndarray) -> Batch:
        crops = [
            cropped(pixels, self._crop, self._flip, np.random.default_rng([self._seed, position]))
            for position, pixels in zip(positions.tolist(), self.whole(positions), strict=True)
        ]
        return batch_of(crops)

    def whole(self, positions: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Each pair's files are mapped anew, since pages that stay mapped would count as the run's memory."""
        order = self._order.take(positions)
        for shard, row in zip(order.x0.tolist(), order.x1.tolist(), strict=True):
            height, width, _, end = self._layout(self._folders[shard])[row]
            sides = map_arrays(self._folders[shard], ("x0", "x1")).values()
            yield [side[end - height * width : end].reshape(height, width, -1) for side in sides]

    def places(self) -> np.ndarray:
        """Where its pairs are in the data."""
        rows = zip(self._shards.tolist(), self._rows.tolist(), strict=True)
        return np.array([self._layout(self._folders[shard])[row, 2] for shard, row in rows])


@dataclass(frozen=True)
class LiveCrop:
    """From a row of a live data set to its crops."""

    reader: RowReader
    formats: Sequence[Format]
    scale: Scale
    crop: int
    flip: bool

    def __call__(self, row: Any, index: int, random: np.random.Generator) -> list[np.ndarray]:
        if isinstance(pictures := self.reader(row, index).load(), Skip):
            raise BibridgeError(f"{in_words([pictures])}.")
        return cropped(working_pixels(self.formats, self.scale, pictures), self.crop, self.flip, random)


def _read_layout(folder: Path) -> np.ndarray:
    """(pairs, 4): the height, the width, the place in the data, and where the pixels end."""
    layout = map_arrays(folder, ("layout",))["layout"]
    return np.c_[layout, np.cumsum(layout[:, 0] * layout[:, 1])]

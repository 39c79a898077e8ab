"""Captioned images that are read, and encoded, anew at every step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from bibridge.config.recipe import Recipe
from bibridge.data.batches import Batch
from bibridge.data.live import LiveStream, announce_mode
from bibridge.data.matrices import digest
from bibridge.data.shards import read_skips
from bibridge.data.sources import PairSource
from bibridge.data.store import Store
from bibridge.modalities.picture.encoder import PictureEncoder
from bibridge.modalities.picture.files import open_image, to_square
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers.captions import clean_captions
from bibridge.tasks.captions.readers.objects import IndexedSource
from bibridge.tasks.captions.readers.python_rows import RowFormat
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.captions.splitting import split_of
from bibridge.tasks.pairs.pairs import content_digest

Prepared = tuple[str, list[np.ndarray]]
"""A caption, and the image as a square for the codec and for any encoder."""


def in_its_mode(source: PairSource, recipe: Recipe) -> PairSource:
    """Says whether the run is live. A live data set that no seed of ours reaches is known by its length."""
    rows = source.rows if isinstance(source, IndexedSource) else None
    announce_mode(rows, recipe.train, content_digest)
    if recipe.train.live and recipe.repa.weight:
        raise BibridgeError("REPA's features are computed once. Set repa.weight to 0, or leave out live.")
    if rows and recipe.train.live and not rows.repeats(content_digest):
        return replace(source, fingerprint=lambda: digest([len(rows)]))
    return source


def live_pairs(source: PairSource, store: Store, recipe: Recipe) -> LiveStream:
    """The store's one reading gave the codecs and the splits, and serves for validation."""
    assert isinstance(source, IndexedSource)
    text, image = text_and_image(store.codecs)
    share, entries = store.header["validation_share"], (e for e in source.read() if isinstance(e, Entry))
    trained_on = {entry.item for entry in entries if split_of(entry, share) == "train"}
    skips = (skip for folder, shard in store.shards.items() if shard.skipped for skip in read_skips(folder))
    trained_on -= {skip.item for skip in skips}
    training = np.array([index for index, item in source.items.items() if item in trained_on])
    encoder = image.encoder if isinstance(image.encoder, PictureEncoder) else None

    def collate(prepared: list[Prepared]) -> Batch:
        captions = [caption for caption, _ in prepared]
        squares = [np.stack(each) for each in zip(*(squares for _, squares in prepared), strict=True)]
        columns = {"x0": text.store(captions), "x1": image.store_squares(squares[0])}
        if text.encoder:
            columns["x0_features"] = text.encoder.features(captions, image.device)
        if encoder:
            columns["x1_features"] = encoder.of_squares(squares[1], image.device)
        return Batch(**{name: torch.from_numpy(column) for name, column in columns.items()})

    sizes = [image.size, *([encoder.size] if encoder else [])]
    return LiveStream(source.rows, training, recipe.train, _LiveRow(source.row_format, sizes), collate)


@dataclass(frozen=True)
class _LiveRow:
    row_format: RowFormat
    sizes: list[int]

    def __call__(self, row: Any, index: int, random: np.random.Generator) -> Prepared:
        image, texts, _ = self.row_format.values(row) or (None, None, None)
        picture = open_image(self.row_format.picture(image))
        if not (captions := clean_captions(texts, f"row {index}", self.row_format.options.decoder)[0]):
            raise BibridgeError("It has no caption.")
        return captions[random.integers(len(captions))], [to_square(picture, size) for size in self.sizes]

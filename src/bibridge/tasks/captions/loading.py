"""Decoding many images at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np
from PIL import Image

from bibridge.data.copies import are_among, item_digests
from bibridge.data.sources import Skip, chunks, in_threads_if_slow
from bibridge.modalities.picture.files import UnreadableImage, to_square
from bibridge.tasks.captions.entries import Entry

T = TypeVar("T")

SMALL_IMAGE = "image too small"
IMAGES_PER_PASS = 256


def load_squares(
    entries: Sequence[Entry], size: int, smallest_side: int = 1
) -> tuple[list[Entry], np.ndarray, list[Skip]]:
    """The entries that could be read, their images as (N, size, size, 3) uint8, and a skip per lost pair."""
    kept, squares, skips = load_each(entries, partial(to_square, size=size), smallest_side)
    return kept, np.array(squares, dtype=np.uint8).reshape(-1, size, size, 3), skips


def load_each(
    entries: Sequence[Entry], reduce: Callable[[Image.Image], T], smallest_side: int = 1
) -> tuple[list[Entry], list[T], list[Skip]]:
    """The entries that could be read, what `reduce` keeps of each image, and a skip per lost pair."""

    def load(entry: Entry) -> T | Skip:
        try:
            image = entry.load()
        except UnreadableImage as error:
            return Skip(entry.item, error.reason, error.detail)
        if min(image.size) < smallest_side:
            return Skip(entry.item, SMALL_IMAGE, f"{image.width} x {image.height}, below image.smallest_side")
        return reduce(image)

    loaded = list(zip(entries, in_threads_if_slow(load, entries), strict=True))
    kept = [entry for entry, result in loaded if not isinstance(result, Skip)]
    results = [result for _, result in loaded if not isinstance(result, Skip)]
    skips = [result for entry, result in loaded if isinstance(result, Skip) for _ in entry.captions]
    return kept, results, skips


def without_copies(entries: Iterable[Entry], size: int, copies: np.ndarray) -> Iterator[Entry]:
    """`copies` are the sorted digests of squares of that size."""
    for some in chunks(entries, IMAGES_PER_PASS):
        if len(copies):
            some, squares, _ = load_squares(some, size)
            some = list(compress(some, ~are_among(item_digests(squares), copies)))
        yield from some

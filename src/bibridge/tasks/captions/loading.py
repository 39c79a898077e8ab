"""Decoding many images at once."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
from PIL import Image

from bibridge.data.sources import Skip
from bibridge.modalities.picture.files import UnreadableImage, to_square
from bibridge.tasks.captions.entries import Entry

T = TypeVar("T")

SMALL_IMAGE = "image too small"
IMAGES_PER_PASS = 256
_MOST_THREADS = 16
# Pillow releases the interpreter lock while it decodes and scales. An image that takes less than this is
# mostly Python, and threads would only fight over the lock.
_SECONDS_WORTH_A_THREAD = 5e-4
_GRACE_SECONDS = 0.01


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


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

    loaded = list(zip(entries, _in_threads_if_slow(load, entries), strict=True))
    kept = [entry for entry, result in loaded if not isinstance(result, Skip)]
    results = [result for _, result in loaded if not isinstance(result, Skip)]
    skips = [result for entry, result in loaded if isinstance(result, Skip) for _ in entry.captions]
    return kept, results, skips


def _in_threads_if_slow(load: Callable[[Entry], T], entries: Sequence[Entry]) -> Iterator[T]:
    deadline = time.monotonic() + _GRACE_SECONDS
    for done, entry in enumerate(entries):
        if time.monotonic() > deadline + done * _SECONDS_WORTH_A_THREAD:
            with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
                yield from threads.map(load, entries[done:])
            return
        yield load(entry)

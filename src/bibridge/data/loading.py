"""Decoding many images at once."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bibridge.data.entries import Entry, Skip
from bibridge.images import UnreadableImage, to_square

SMALL_IMAGE = "image too small"
_MOST_THREADS = 16


def load_squares(
    entries: Sequence[Entry], size: int, smallest_side: int = 1
) -> tuple[list[Entry], np.ndarray, list[Skip]]:
    """The entries that could be read, their images as (N, size, size, 3) uint8, and a skip per lost pair."""

    def load(entry: Entry) -> np.ndarray | Skip:
        try:
            image = entry.load()
        except UnreadableImage as error:
            return Skip(entry.item, error.reason, error.detail)
        if min(image.size) < smallest_side:
            return Skip(entry.item, SMALL_IMAGE, f"{image.width} x {image.height}, below image.smallest_side")
        return to_square(image, size)

    # Pillow releases the interpreter lock while it decodes and scales.
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
        loaded = list(zip(entries, threads.map(load, entries), strict=True))
    kept = [entry for entry, result in loaded if not isinstance(result, Skip)]
    squares = [result for _, result in loaded if not isinstance(result, Skip)]
    skips = [result for entry, result in loaded if isinstance(result, Skip) for _ in entry.captions]
    return kept, np.array(squares, dtype=np.uint8).reshape(-1, size, size, 3), skips

"""Which rows are scored. A row is an image with all of its captions, and the first caption is its prompt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bibridge.data.sources import PairSource
from bibridge.layouts.splits import split_of
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.loading import load_squares

ROWS_PER_CHUNK = 256


@dataclass(frozen=True)
class Selection:
    source: PairSource
    split: str
    validation_share: float
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    sift: Callable[[Iterator[Entry]], Iterator[Entry]] = iter
    """Leaves out the images that were drawn for validation, and trained on under another name."""

    def entries(self) -> Iterator[Entry]:
        """In the order of storage."""
        share, entries = self.validation_share, self.source.entries()
        chosen = (entry for entry in entries if self.split in ("all", split_of(entry, share)))
        return self.sift(chosen) if self.split == "validation" else chosen


def select_rows(source: PairSource, split: str, validation_share: float | None) -> Selection:
    """`validation_share` is what the model held out, or None where no model of ours is scored."""
    fallbacks = ["validation", *["all"] * (validation_share is None)] if split == "test" else []
    for tried in (split, *fallbacks):
        if next(Selection(source, tried, validation_share or 0).entries(), None):
            break
    else:
        raise BibridgeError(
            f"{source.name} has no {' or '.join([split, *fallbacks])} rows. Mark some rows as test, in a split "
            "column or a test/ folder; or use --split all, if the model was not trained on this data."
        )
    notes = [f"{source.name} has no test rows, so {tried} rows are scored."] * (tried != split)
    warning = (
        f"NOT HELD OUT: --split {tried} scores training rows. If the model was trained on {source.name}, "
        "these scores measure its memory."
    )
    warnings = [warning] * (tried in ("train", "all") and validation_share is not None)
    return Selection(source, tried, validation_share or 0, tuple(notes), tuple(warnings))


def readable_chunks(
    entries: Iterator[Entry], size: int, limit: int, unreadable: Callable[[int], object] = lambda _: None
) -> Iterator[tuple[list[Entry], np.ndarray]]:
    """The first `limit` entries that can be read, with their images as (N, size, size, 3) uint8."""
    while limit > 0 and (chunk := list(islice(entries, min(limit, ROWS_PER_CHUNK)))):
        kept, squares, _ = load_squares(chunk, size)
        unreadable(len(chunk) - len(kept))
        limit -= len(kept)
        if kept:
            yield kept, squares

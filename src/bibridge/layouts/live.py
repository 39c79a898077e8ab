"""Training on a data set in Python that is read anew at every step."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bibridge.config.recipe import TrainSettings
from bibridge.data.batches import Batch
from bibridge.data.live import LiveStream, announce_mode
from bibridge.data.matrices import digest
from bibridge.data.sources import PairSource, Skip, in_words
from bibridge.data.store import Store
from bibridge.layouts.digests import content_digest
from bibridge.layouts.python_rows import RowReader
from bibridge.layouts.sides import Entry
from bibridge.runtime.errors import BibridgeError

Prepare = Callable[[Any, np.random.Generator], Any]
"""From an entry to what `collate` needs of it, or to a `Skip`. It runs in a worker, so it must pickle."""


def in_its_mode(source: PairSource, settings: TrainSettings) -> PairSource:
    """Says whether the run is live. A live data set that no seed of ours reaches is known by its length."""
    rows = source.again and source.again.rows
    announce_mode(rows, settings, content_digest)
    if not settings.live or rows.repeats(content_digest):
        return source
    known = [len(rows)] if source.again.reader.sides.inline else [len(rows), list(source.sides)]
    return replace(source, fingerprint=lambda: digest(known))


def live_stream(
    source: PairSource,
    trained_on: Iterable[Entry],
    store: Store,
    settings: TrainSettings,
    prepare: Prepare,
    collate: Callable[[list[Any]], Batch],
) -> LiveStream:
    """The `store` of one reading gave the codecs, and serves for validation."""
    skipped = {skip.item for skip in store.skips()}
    kept = {entry.identity for entry in trained_on if entry.item not in skipped}
    training = np.array([index for index, identity in source.again.identities.items() if identity in kept])
    return LiveStream(source.again.rows, training, settings, _LiveRow(source.again.reader, prepare), collate)


@dataclass(frozen=True)
class _LiveRow:
    reader: RowReader
    prepare: Prepare

    def __call__(self, row: Any, index: int, random: np.random.Generator) -> Any:
        things = list(self.reader.entries(row, index))
        usable = [
            thing for thing in things if isinstance(thing, Entry) and (thing.inline or not thing.sides.inline)
        ]
        prepared = self.prepare(usable[0], random) if usable else things[0]
        if isinstance(prepared, Skip):
            raise BibridgeError(f"{in_words([prepared])}.")
        return prepared

"""Training on a data set in Python that is read anew at every step."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from bibridge.config.recipe import TrainSettings
from bibridge.data.batches import Batch
from bibridge.data.matrices import digest
from bibridge.data.shuffling import ShuffledRows
from bibridge.data.sources import PairSource, Skip, in_words
from bibridge.data.store import Store
from bibridge.layouts.indexed_rows import Rows
from bibridge.layouts.python_rows import RowReader
from bibridge.layouts.sides import Entry
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.signals import outlasting_signals

Prepare = Callable[[Any, np.random.Generator], Any]
"""From an entry to what `collate` needs of it, or to a `Skip`. It runs in a worker, so it must pickle."""


def require_not_live(settings: TrainSettings) -> None:
    if settings.live:
        raise BibridgeError(
            "live=True needs a data set in Python that has a length and can be indexed, or a DataLoader of one. "
            "Leave it out for files, generators and iterable data sets, which are read once."
        )
    if settings.workers:
        warn("workers read a live data set, and do nothing without live=True.")


def in_its_mode(source: PairSource, settings: TrainSettings) -> PairSource:
    """Says whether the run is live. A live data set that no seed of ours reaches is known by its length."""
    rows = source.again and source.again.rows
    if rows and settings.live:
        workers = _workers(rows, settings)
        where = f"by {workers} worker process{'es' * (workers > 1)}" if workers else "in this process"
        say(f"Live mode: the data set is read anew at every step, {where}.")
        known = [len(rows)] if source.again.reader.sides.inline else [len(rows), list(source.sides)]
        return source if rows.repeats() else replace(source, fingerprint=lambda: digest(known))
    require_not_live(settings)
    if rows and not isinstance(rows.dataset, list | tuple):
        say("The data set is read once, and stored. live=True reads it at every step.")
        if not rows.repeats(reading=1):
            warn(
                "This data set gives other rows each time that it is read, and one reading is kept for the whole run. "
                "Pass live=True to train on its random augmentation."
            )
    return source


class LiveStream:
    """`PairStream` that reads its rows when they are asked for. A row depends on the seed and its position alone."""

    def __init__(
        self,
        source: PairSource,
        trained_on: Iterable[Entry],
        store: Store,
        settings: TrainSettings,
        prepare: Prepare,
        collate: Callable[[list[Any]], Batch],
    ) -> None:
        """The `store` of one reading gave the codecs, and serves for validation."""
        again, skipped = source.again, {skip.item for skip in store.skips()}
        kept = {entry.identity for entry in trained_on if entry.item not in skipped}
        training = np.array([index for index, identity in again.identities.items() if identity in kept])
        self._order, self._collate = ShuffledRows(training, training, settings.seed), collate
        self._wanted: list[tuple[int, int]] = []
        workers = _workers(again.rows, settings)
        # Without workers it seeds this process's own generators, which a second thread must not do.
        self.reads_ahead = workers > 0
        self._loader: torch.utils.data.DataLoader = torch.utils.data.DataLoader(
            _Prepared(again.rows, again.reader, self._order.seed, prepare),
            sampler=self._wanted,
            num_workers=workers,
            persistent_workers=workers > 0,
            collate_fn=list,
            worker_init_fn=outlasting_signals(self),
            generator=torch.Generator(),
        )
        # Starts the workers now. Forked later from the trainer's reading thread, they would fail on their way out.
        list(self._loader)

    def __len__(self) -> int:
        return len(self._order)

    def take(self, positions: np.ndarray) -> Batch:
        self._wanted[:] = zip(self._order.locate(positions)[0].tolist(), positions.tolist(), strict=True)
        prepared = [each for (each,) in self._loader]
        if lost := [each for each in prepared if isinstance(each, Skip)]:
            raise BibridgeError(
                f"A row of the data set could be used at first, but not now. {in_words(lost)}."
            )
        return self._collate(prepared)


@dataclass(frozen=True)
class _Prepared(torch.utils.data.Dataset):
    rows: Rows
    reader: RowReader
    seed: int
    prepare: Prepare

    def __getitem__(self, wanted: Any) -> Any:
        index, position = wanted
        row = self.rows.read(index, hash((self.seed, position)))
        try:
            things = self.reader.entries(row, index)
            for thing in things:
                if isinstance(thing, Entry) and (thing.inline or not thing.sides.inline):
                    return self.prepare(thing, np.random.default_rng([self.seed, position]))
            return things[0]
        except BibridgeError as error:  # Raised in a worker, it would come wrapped in its traceback.
            return Skip(f"row {index}", str(error).rstrip("."))


def _workers(rows: Rows, settings: TrainSettings) -> int:
    return rows.workers if settings.workers is None else settings.workers

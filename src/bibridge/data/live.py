"""Data sets in Python, whose rows may differ each time that they are read."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from bibridge.config.recipe import TrainSettings
from bibridge.data.batches import Batch
from bibridge.data.shuffled_rows import ShuffledRows
from bibridge.runtime.console import say
from bibridge.runtime.devices import seeded
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.signals import outlasting_signals

_ROWS_TO_PROBE = 64
_PASSES_OF_A_SAMPLER = 20


class Rows:
    """A data set that can be read at any index. Its random augmentation is seeded by the reading, and so repeats."""

    def __init__(self, dataset: Any, indices: Sequence[int] | None = None, workers: int = 0) -> None:
        self.dataset, self.workers = dataset, workers
        self._indices = range(len(dataset)) if indices is None else indices

    @classmethod
    def of(cls, data: Any) -> "Rows | None":
        """None for what can only be iterated. A DataLoader gives its data set, its subset and its workers."""
        if isinstance(data, DataLoader):
            if not _is_indexed(data.dataset):
                return None
            return cls(data.dataset, _sampled(data), data.num_workers)
        return cls(data) if _is_indexed(data) else None

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(len(self)))

    def __getitem__(self, index: int) -> Any:
        return self.dataset[int(self._indices[index])]

    def read(self, index: int, reading: int = 0) -> Any:
        if isinstance(self.dataset, list | tuple):
            return self[index]
        with _all_seeded(hash((index, reading))):
            return self[index]

    def probe(self, reading: int = 0) -> list[Any]:
        """A few rows from all over."""
        return [
            self.read(index, reading) for index in range(0, len(self), -(-len(self) // _ROWS_TO_PROBE) or 1)
        ]

    def repeats(self, content: Callable[[Any], object], reading: int = 0) -> bool:
        """Whether that reading gives the rows of the first one. `content` is equal for rows that are alike."""
        return list(map(content, self.probe())) == list(map(content, self.probe(reading)))


def announce_mode(rows: Rows | None, settings: TrainSettings, content: Callable[[Any], object]) -> None:
    """Say how a data set is read."""
    if rows is None:
        if settings.live:
            raise BibridgeError(
                "live=True needs a data set in Python that has a length and can be indexed, or a DataLoader of one. "
                "Leave it out for files, generators and iterable data sets, which are read once."
            )
    elif settings.live:
        workers = _workers(rows, settings)
        where = f"by {workers} worker process{'es' * (workers > 1)}" if workers else "in this process"
        say(f"Live mode: the data set is read anew at every step, {where}.")
    elif not isinstance(rows.dataset, list | tuple):
        say("The data set is read once, and stored. live=True reads it at every step.")
        if not rows.repeats(content, reading=1):
            warn(
                "This data set gives other rows each time that it is read, and one reading is kept for the whole run. "
                "Pass live=True to train on its random augmentation."
            )
    if settings.workers and not settings.live:
        warn("workers read a live data set, and do nothing without live=True.")


class LiveStream:
    """`PairStream` that reads its rows when they are asked for. A row depends on the seed and its position alone."""

    def __init__(
        self,
        rows: Rows,
        training: np.ndarray,
        settings: TrainSettings,
        prepare: Callable[[Any, int, np.random.Generator], Any],
        collate: Callable[[list[Any]], Batch],
    ) -> None:
        """`prepare` gets a row and its index, in a worker, so it must pickle. `collate` runs in this process."""
        self._order, self._collate = ShuffledRows(training, training, settings.seed), collate
        self._wanted: list[tuple[int, int]] = []
        workers = _workers(rows, settings)
        # Without workers it seeds this process's own generators, which a second thread must not do.
        self.reads_ahead = workers > 0
        self._loader: DataLoader = DataLoader(
            _Prepared(rows, settings.seed, prepare),
            batch_size=None,
            sampler=self._wanted,
            num_workers=workers,
            persistent_workers=workers > 0,
            collate_fn=_as_it_is,
            worker_init_fn=outlasting_signals(self),
            generator=torch.Generator(),
        )
        # Starts the workers now. Forked later from the trainer's reading thread, they would fail on their way out.
        list(self._loader)

    def __len__(self) -> int:
        return len(self._order)

    def take(self, positions: np.ndarray) -> Batch:
        self._wanted[:] = zip(self._order.take(positions).x0.tolist(), positions.tolist(), strict=True)
        prepared = list(self._loader)
        for each in prepared:
            if isinstance(each, BibridgeError):
                raise each
        return self._collate(prepared)


class _Prepared(torch.utils.data.Dataset):
    def __init__(
        self, rows: Rows, seed: int, prepare: Callable[[Any, int, np.random.Generator], Any]
    ) -> None:
        self._rows, self._seed, self._prepare = rows, seed % 2**63, prepare

    def __getitem__(self, wanted: Any) -> Any:
        index, position = wanted
        row = self._rows.read(index, hash((self._seed, position)))
        try:
            return self._prepare(row, index, np.random.default_rng([self._seed, position]))
        except BibridgeError as error:  # Raised in a worker, it would come wrapped in its traceback.
            return BibridgeError(
                f"Row {index:,} of the data set could be used at first, but not now. {error}"
            )


def _is_indexed(data: Any) -> bool:
    is_other = isinstance(data, IterableDataset | Mapping | str | bytes) or hasattr(data, "columns")
    return hasattr(data, "__len__") and hasattr(data, "__getitem__") and not is_other


def _sampled(loader: DataLoader) -> Sequence[int]:
    """The rows that its sampler can draw, each once. The user may be keeping the others back."""
    batches = loader.batch_sampler
    sampler: Any = loader.sampler if batches is None else batches
    sampler = sampler.sampler if type(sampler) is BatchSampler else sampler
    if type(sampler) in (SequentialSampler, RandomSampler):
        return range(len(sampler.data_source))
    if type(sampler) is DistributedSampler:  # The processes share out each batch themselves.
        return range(len(loader.dataset))  # type: ignore[arg-type]
    if type(sampler) is SubsetRandomSampler or (isinstance(sampler, Sequence) and sampler is not batches):
        indices: Any = getattr(sampler, "indices", sampler)
        return list(dict.fromkeys(np.ravel(indices).tolist()))
    if type(sampler) is WeightedRandomSampler:
        if len(sampler.weights[sampler.weights > 0].unique()) > 1:
            raise BibridgeError(
                "The DataLoader's sampler has unequal weights, and bibridge trains on every row equally often. "
                "Give its data set instead, or a Subset of the rows to train on."
            )
        return sampler.weights.nonzero().ravel().tolist()
    return _drawn_by(sampler, len(loader.dataset))  # type: ignore[arg-type]


def _drawn_by(sampler: Any, rows: int) -> list[int]:
    """Of a sampler of the user's, which may be endless or draw other rows in each pass."""
    drawn: set[Any] = set()
    with _all_seeded(0):
        for _ in range(_PASSES_OF_A_SAMPLER):
            own = set(
                islice(
                    chain.from_iterable(np.ravel(each).tolist() for each in sampler),
                    _PASSES_OF_A_SAMPLER * rows,
                )
            )
            if own == drawn:
                break
            drawn |= own
    if isinstance(sampler, Iterator) or not drawn or not all(isinstance(row, int) for row in drawn):
        raise BibridgeError(
            f"Cannot tell which rows the DataLoader's sampler, a {type(sampler).__name__}, draws. "
            "Give a Subset of the rows to train on."
        )
    return sorted(drawn)


def _workers(rows: Rows, settings: TrainSettings) -> int:
    return rows.workers if settings.workers is None else settings.workers


@contextmanager
def _all_seeded(seed: int) -> Iterator[None]:
    """The global generators of Python, NumPy and torch, which are what augmentation draws from."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        with seeded(seed):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _as_it_is(prepared: Any) -> Any:
    return prepared

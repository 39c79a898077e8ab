"""Data sets in Python, whose rows may differ each time that they are read."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from bibridge.layouts.digests import content_digest
from bibridge.runtime.devices import seeded
from bibridge.runtime.errors import BibridgeError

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
        if isinstance(data, torch_data.DataLoader):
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
        stride = -(-len(self) // _ROWS_TO_PROBE) or 1
        return [self.read(index, reading) for index in range(0, len(self), stride)]

    def repeats(self, reading: int = 0) -> bool:
        """Whether that reading gives the rows of the first one."""
        return list(map(content_digest, self.probe())) == list(map(content_digest, self.probe(reading)))


def _is_indexed(data: Any) -> bool:
    is_other = isinstance(data, torch_data.IterableDataset | Mapping | str | bytes) or hasattr(
        data, "columns"
    )
    return hasattr(data, "__len__") and hasattr(data, "__getitem__") and not is_other


def _sampled(loader: torch_data.DataLoader) -> Sequence[int]:
    """The rows that its sampler can draw, each once. The user may be keeping the others back."""
    batches = loader.batch_sampler
    sampler: Any = loader.sampler if batches is None else batches
    sampler = sampler.sampler if type(sampler) is torch_data.BatchSampler else sampler
    if type(sampler) in (torch_data.SequentialSampler, torch_data.RandomSampler):
        return range(len(sampler.data_source))
    if type(sampler) is torch_data.DistributedSampler:  # The processes share out each batch themselves.
        return range(len(loader.dataset))  # type: ignore[arg-type]
    if type(sampler) is torch_data.SubsetRandomSampler:
        sampler = np.ravel(sampler.indices).tolist()
    if isinstance(sampler, Sequence) and sampler is not batches:
        return list(dict.fromkeys(np.ravel(sampler).tolist()))
    if type(sampler) is torch_data.WeightedRandomSampler:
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
            indices = chain.from_iterable(np.ravel(each).tolist() for each in sampler)
            if (own := set(islice(indices, _PASSES_OF_A_SAMPLER * rows))) == drawn:
                break
            drawn |= own
    if isinstance(sampler, Iterator) or not drawn or not all(isinstance(row, int) for row in drawn):
        raise BibridgeError(
            f"Cannot tell which rows the DataLoader's sampler, a {type(sampler).__name__}, draws. "
            "Give a Subset of the rows to train on."
        )
    return sorted(drawn)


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

"""Pairs that are already in Python: a data set, a DataLoader, a DataFrame, a list, a generator."""

import dataclasses
import os
import pickle
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

from bibridge.data.matrices import digest
from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import split_of_data_file
from bibridge.layouts.columns import named_columns
from bibridge.layouts.digests import content_digest
from bibridge.layouts.entries import in_parts, merged
from bibridge.layouts.fingerprints import fingerprint
from bibridge.layouts.indexed_rows import Rows
from bibridge.layouts.python_rows import RowOfSplit, RowReader, fields_of, with_label_column
from bibridge.layouts.sides import Entry, Sides
from bibridge.runtime.errors import BibridgeError

_Keep = Callable[[Any, int, int], Callable[[], Any]]
"""From an object, its row and its side, to what fetches it again."""


@dataclasses.dataclass(frozen=True)
class Rereadable:
    """What live training needs of a data set whose rows can be read again, each by its index."""

    rows: Rows
    reader: RowReader
    identities: dict[int, Hashable]
    """Of the entry that each usable row became part of."""


@dataclasses.dataclass(frozen=True)
class TwoLists:
    """The sides, given apart, as a data set."""

    source: Any
    target: Any

    def __post_init__(self) -> None:
        if len(self.source) != len(self.target):
            raise BibridgeError(f"The source has {len(self):,} items, but the target {len(self.target):,}.")

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return tuple(getattr(side, "iloc", side)[index] for side in (self.source, self.target))


def first_objects(data: Any, sides: Sides) -> list[Mapping[Any, Any]]:
    """None of a generator, since they could not be put back."""
    if isinstance(data, DataLoader):
        data = Rows.of(data)
    elif _is_collection(data):
        data = Rows.of(_as_rows(data.head(1) if hasattr(data, "iloc") else data, sides))
    fields = fields_of(data.read(0), sides) if isinstance(data, Rows) and data else None
    return [fields] if fields else []


def open_objects(data: Any, sides: Sides) -> PairSource:
    """Goes through the data once, now. Inline items stay in memory, and the others stay where they are."""
    if not _is_collection(data):
        raise BibridgeError(f"Cannot read pairs from {type(data).__name__}. Give a path, or rows of pairs.")
    name = "the two lists" if isinstance(data, TwoLists) else f"the {type(data).__name__}"
    own_split = split_of_data_file(str(getattr(data, "split", ""))) if hasattr(data, "features") else None
    data = _as_rows(data, sides)
    whole, rows = data.dataset if isinstance(data, DataLoader) else data, Rows.of(data)
    remaining = iter(whole if rows is None else rows)
    first = list(islice(remaining, 1))  # No more, since a generator may fill the same buffer again.
    reader = RowReader.of(whole, rows.probe() if rows else first, sides, name, own_split)
    stays = rows and (isinstance(whole, Sequence) or rows.repeats(reading=1))
    keep = _rereader(rows, reader) if rows and stays else _spool()

    things: list[Entry | Skip] = []
    identities, digests = dict[int, Hashable](), []
    for index, row in enumerate(chain(first, remaining)):
        if not sides.inline:
            digests.append(content_digest(list((reader.cells(row) or [None, None])[:2])))
        for thing in reader.entries(row, index):
            if isinstance(thing, Entry):
                contents = (
                    each if isinstance(each, Path | Skip) else keep(each, index, side)
                    for side, each in enumerate(thing.contents)
                )
                thing = dataclasses.replace(thing, contents=tuple(contents))
                identities |= {index: thing.identity} if thing.inline or not sides.inline else {}
            things.append(thing)
    things = list(merged(things))

    def identity() -> str:
        if not sides.inline:
            return digest([len(digests), list(reader.columns.names), *digests])
        entries = [thing for thing in things if isinstance(thing, Entry)]
        keys = (entry.identity.hex() if isinstance(entry.identity, bytes) else None for entry in entries)
        facts = ((entry.inline, entry.split, key) for entry, key in zip(entries, keys, strict=True))
        return fingerprint(facts, [entry.identity for entry in entries if isinstance(entry.identity, Path)])

    again = Rereadable(rows, reader, identities) if rows else None
    return PairSource(name, "Python objects", in_parts(things), identity, reader.columns.names, again)


def _as_rows(data: Any, sides: Sides) -> Any:
    if isinstance(data, Mapping) and data and all(map(_holds_rows, data.values())):
        parts = {str(split): _as_rows(rows, sides) for split, rows in data.items()}
        if all(Rows.of(rows) is not None for rows in parts.values()):
            return _Splits(parts, sides)
        named = ((split, row) for split, rows in parts.items() for row in rows)
        return (_with_split(row, split, index, sides) for index, (split, row) in enumerate(named))
    if hasattr(data, "column_names") and hasattr(data, "features"):
        return _without_decoding(data, sides)
    if hasattr(data, "to_dict") and hasattr(data, "columns"):
        return data.to_dict("records")
    if not isinstance(data, Mapping):
        return data
    # {"image": [...], "text": [...]}, or {path: caption}.
    is_named = named_columns(tuple(data), with_label_column(sides, tuple(data))).complete or not sides.inline
    if not (is_named and all(map(_is_collection, data.values()))):
        return list(data.items())
    if len({len(column) for column in data.values()}) > 1:
        raise BibridgeError("The columns differ in length. Give one value a row.")
    return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]


class _Splits:
    """A DatasetDict as one data set."""

    def __init__(self, parts: Mapping[str, Any], sides: Sides) -> None:
        self._parts = {split: Rows.of(rows) or Rows([]) for split, rows in parts.items()}
        self._sides, self.dataset = sides, next(iter(parts.values()))

    def __len__(self) -> int:
        return sum(map(len, self._parts.values()))

    def __getitem__(self, index: int) -> Any:
        for split, rows in self._parts.items():
            if index < len(rows):
                return _with_split(rows[index], split, index, self._sides)
            index -= len(rows)
        raise IndexError(index)


def _with_split(row: Any, split: str, index: int, sides: Sides) -> Any:
    return row if (fields := fields_of(row, sides)) is None else RowOfSplit(fields, split, index)


def _without_decoding(dataset: Any, sides: Sides) -> Any:
    """Ask a Dataset for bytes: its own decoding is slow, and one corrupt file would stop it."""
    # A stream may not know its columns yet, and a transform expects decoded items.
    if not (dataset.column_names and sides.inline) or getattr(dataset, "format", {}).get("type") == "custom":
        return dataset
    column = named_columns(tuple(dataset.column_names), sides).first
    feature: Any = (dataset.features or {}).get(column)
    if getattr(feature, "decode", False) is True:
        return dataset.cast_column(column, dataclasses.replace(feature, decode=False))
    return dataset


def _rereader(rows: Rows, reader: RowReader) -> _Keep:
    """Leaves the objects with a data set that gives the same ones at every reading."""
    lock, cells = threading.Lock(), lru_cache(maxsize=1)(lambda index: reader.cells(rows.read(index)))

    def load(index: int, side: int) -> Any:
        with lock:  # A reading seeds the global generators.
            return reader.content((cells(index) or [None, None])[side], side)

    return lambda content, index, side: partial(load, index, side)


def _spool() -> _Keep:
    """Keeps other objects in a temporary file of our own, since parts must be readable again."""
    lock, file = threading.Lock(), tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the entries do

    def load(start: int, size: int) -> Any:
        with lock:
            file.seek(start)
            return pickle.loads(zlib.decompress(file.read(size)))

    def keep(content: Any, index: int, side: int) -> Callable[[], Any]:
        if hasattr(content, "detach"):  # A view would take all of its tensor with it.
            content = content.detach().cpu().clone()
        return partial(load, file.seek(0, os.SEEK_END), file.write(zlib.compress(pickle.dumps(content), 1)))

    weakref.finalize(load, file.close)
    return keep


def _is_collection(data: Any) -> bool:
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return (isinstance(data, Iterable) or is_indexed) and not isinstance(data, str | bytes)


def _holds_rows(value: Any) -> bool:
    """Whether a mapping's value is a whole split, and not a column or the inline items of one file."""
    if isinstance(value, Sequence):
        return not value or isinstance(value[0], tuple | Mapping) or hasattr(value[0], "image")
    return _is_collection(value) and not hasattr(value, "dtype") and not isinstance(value, Mapping)

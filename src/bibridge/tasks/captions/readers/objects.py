"""Pairs that are already in Python: a data set, a DataLoader, a DataFrame, a list, a generator."""

import dataclasses
import io
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader

from bibridge.data.live import Rows
from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import split_of_data_file
from bibridge.modalities.picture.files import UnreadableImage, open_image
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options, find_columns
from bibridge.tasks.captions.readers.fingerprints import content_key, fingerprint
from bibridge.tasks.captions.readers.python_rows import Picture, RowFormat, with_label_column
from bibridge.tasks.captions.readers.records import Record, check_row, in_parts, merge, printable


@dataclasses.dataclass(frozen=True)
class IndexedSource(PairSource[Entry]):
    """Of a data set whose rows can be read again, each by its index."""

    rows: Rows
    row_format: RowFormat
    items: dict[int, str]
    """For each row that has a caption, the entry that it became part of."""


def open_objects(data: Any, options: Options) -> PairSource:
    """Goes through the data once, now. Captions stay in memory, and images stay where they are."""
    if not _is_collection(data):
        raise BibridgeError(
            f"Cannot read pairs from {type(data).__name__}. Give a path, a datasets.Dataset, or an iterable "
            "of (image, caption) pairs."
        )
    if isinstance(data, Mapping) and data and all(map(_holds_rows, data.values())):  # A DatasetDict.
        readers = [_Reader(rows, options, str(split)) for split, rows in data.items()]
    else:
        readers = [_Reader(data, options, None)]
    numbered = [pair for reader in readers for pair in reader.records()]
    usable = [(index, record) for index, record in numbered if isinstance(record, Record)]
    identities = {record.item: record.identity for _, record in usable}
    first_items = {record.identity: record.item for _, record in reversed(usable)}
    items = {index: first_items[record.identity] for index, record in usable if record.captions}
    things = list(merge(record for _, record in numbered))

    def digest() -> str:
        entries = [(entry, identities[entry.item]) for entry in things if isinstance(entry, Entry)]
        facts = ((e.captions, e.split, key.hex() if isinstance(key, bytes) else None) for e, key in entries)
        return fingerprint(facts, [key for _, key in entries if isinstance(key, Path)])

    source = f"the {type(data).__name__}", "Python objects", in_parts(things), digest
    if len(readers) == 1 and (rows := readers[0].rows):
        return IndexedSource(*source, rows, readers[0].row_format, items)
    return PairSource(*source)


class _Reader:
    def __init__(self, data: Any, options: Options, split_name: str | None) -> None:
        self._split_name, self._default_split, self._spool = split_name, None, _Spool()
        self._stays = isinstance(data, Sequence)
        """Whether the images can be left with the data, which gives the same ones at every reading."""
        if hasattr(data, "column_names") and hasattr(data, "features"):
            self._default_split = split_of_data_file(str(getattr(data, "split", None) or ""))
            if getattr(data, "format", {}).get("type") != "custom":  # A transform expects decoded images.
                data, self._stays = _without_decoding(data, options), True
        elif hasattr(data, "to_dict") and hasattr(data, "columns"):
            data, self._stays = data.to_dict("records"), True
        elif isinstance(data, Mapping):
            data, self._stays = _mapping_rows(data, options), True
        self.rows, self.row_format = Rows.of(data), RowFormat(options)
        self._data: Any = data.dataset if isinstance(data, DataLoader) else data

    def records(self) -> Iterator[tuple[int, Record | Skip]]:
        """Each with the index of its row."""
        for index, row in enumerate(self._data if self.rows is None else self.rows):
            if not index:
                first = RowFormat.of(self._data, row, self.row_format.options)
                self.row_format = first.having_seen(self.rows.probe() if self.rows else [])
            self.row_format = self.row_format.having_seen([row])
            yield from ((index, record) for record in self._records_of(row, index))

    def _records_of(self, row: Any, index: int) -> Iterator[Record | Skip]:
        item, row_format = f"{self._split_name or ''} row {index}".strip(), self.row_format
        if (values := row_format.values(row)) is None:
            yield Skip(item, reasons.MALFORMED_ROW, f"expected a pair, not {type(row).__name__}")
            return
        image, captions, split = values
        if isinstance(image, str | os.PathLike):
            item += f" ({printable(Path(image).name)})"
        captions, split, skips = check_row(
            item, captions, self._split_name or split, self._default_split, row_format.options.decoder
        )
        yield from skips
        try:
            picture = row_format.picture(image)
            identity = _identity(picture)
        except UnreadableImage as error:
            yield from [Skip(item, error.reason, error.detail)] * len(captions)
            return
        load: Callable[[], Image.Image]
        if isinstance(picture, Path):
            load = partial(open_image, picture)
        elif self._stays and self.rows:
            load = partial(self._load, index)
        else:
            load = self._spool.keep(picture)
        yield Record(item, identity, load, captions, split)

    def _load(self, index: int) -> Image.Image:
        values = self.row_format.values(self._data[index])
        return open_image(self.row_format.picture(values and values[0]))


def _mapping_rows(data: Mapping[Any, Any], options: Options) -> list[Any]:
    """From {"image": [...], "text": [...]}, or from {path: caption}."""
    columns = find_columns(tuple(data), with_label_column(options, tuple(data)))
    if columns.complete and all(map(_is_collection, data.values())):
        if len({len(column) for column in data.values()}) > 1:
            raise BibridgeError("The columns differ in length. Give one value a row.")
        return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
    return list(data.items())


def _without_decoding(dataset: Any, options: Options) -> Any:
    """Ask a Dataset for bytes: its own decoding is slow, and one corrupt image would stop it."""
    if not dataset.column_names:  # A stream may not know its columns yet.
        return dataset
    column = find_columns(tuple(dataset.column_names), options).image
    feature: Any = (dataset.features or {}).get(column)
    if getattr(feature, "decode", False) is True:
        return dataset.cast_column(column, dataclasses.replace(feature, decode=False))
    return dataset


class _Spool:
    """Keeps the images of a generator in a temporary file, since parts must be readable again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the entries do
        weakref.finalize(self, file.close)
        return file

    def keep(self, picture: bytes | Image.Image) -> Callable[[], Image.Image]:
        start = self._file.tell()
        if isinstance(picture, Image.Image):
            encoded = io.BytesIO()
            picture.save(encoded, "PNG", compress_level=1)
            picture = encoded.getvalue()
        return partial(self._load, start, self._file.write(picture))

    def _load(self, start: int, size: int) -> Image.Image:
        with self._lock:
            self._file.seek(start)
            content = self._file.read(size)
        return open_image(content)


def _identity(picture: Picture) -> Hashable:
    if isinstance(picture, Image.Image):
        return content_key(b"%d:" % picture.width + picture.tobytes())
    return content_key(picture) if isinstance(picture, bytes) else picture


def _is_collection(data: Any) -> bool:
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return (isinstance(data, Iterable) or is_indexed) and not isinstance(data, str | bytes)


def _holds_rows(value: Any) -> bool:
    """Whether a mapping's value is a whole split, and not a column or the captions of one image."""
    if isinstance(value, Sequence):
        return not value or isinstance(value[0], tuple | Mapping) or hasattr(value[0], "image")
    return _is_collection(value) and not isinstance(value, np.ndarray | Mapping)

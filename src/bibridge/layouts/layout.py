"""What a layout of files does: it recognises a file, and yields its rows of named fields."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from bibridge.data.sources import Skip, Split
from bibridge.layouts import formats
from bibridge.layouts.columns import ROWS_TO_TELL, Columns, choose_columns
from bibridge.layouts.sides import Sides
from bibridge.runtime.errors import BibridgeError

_START_BYTES = 8192
_SPREADSHEET = "a spreadsheet. Save it as CSV or .xlsx"
_ARROW = "an Arrow file. Open it with the datasets library, and pass the Dataset in Python"
_PICKLE = "a pickle, which could run code and is never loaded. Save it as Parquet or CSV"
_REFUSED_STARTS = {
    (b"PK\x03\x04",): "a zip archive. Unpack it and name the folder",
    (b"\xd0\xcf\x11\xe0",): _SPREADSHEET,
    (b"\x1f\x8b",): "gzipped, but not a tar. Unpack it first",
    (b"ARROW1", b"\xff\xff\xff\xff"): _ARROW,
    (b"\x80\x04\x95", b"\x80\x05\x95"): _PICKLE,
    (b"version https://git-lfs",): "a Git LFS pointer, not the data. Run: git lfs pull",
}


class Row(NamedTuple):
    where: str
    """Within its file, such as "line 7"."""
    fields: Mapping[Any, Any]
    """By column name. The field of a side in files holds the file's name or its bytes."""
    split: Split | None = None
    """What its place says, which a field named split overrules."""


class Layout(ABC):
    """An instance reads one table, or all the shards of a data set."""

    format: str
    """Its name in messages."""
    suffixes: ClassVar[tuple[str, ...]]
    """In a folder, a table is read only if it ends in one of these."""
    streamed: ClassVar[bool] = False
    """Whether its files are shards, which hold the items and are read a little at a time. Tables only name them."""
    is_text: ClassVar[bool] = False
    order: ClassVar[int] = 0
    """Layouts are asked whether they recognise a file from the lowest order up."""
    merges: ClassVar[bool] = True
    """Whether rows that hold the same file become one entry."""
    separator: ClassVar[str] = " "
    """Between the name of a file and a row's place in it."""

    def __init__(self, paths: Sequence[Path], sides: Sides) -> None:
        self.paths, self.sides = paths, sides

    @classmethod
    def recognises(cls, path: Path, start: bytes, sides: Sides) -> bool:
        """`start` is the file's first few thousand bytes."""
        return path.suffix.lower() in cls.suffixes

    @abstractmethod
    def rows(self, path: Path) -> Iterable[Row | Skip]:
        """The same on every call. The item of a `Skip` is its place in the file, or empty for the whole file."""

    def first_rows(self) -> list[Mapping[Any, Any]]:
        rows = (row.fields for path in self.paths for row in self.rows(path) if isinstance(row, Row))
        return list(islice(rows, ROWS_TO_TELL))

    def shard_columns(self) -> Columns:
        """Asked once, before the shards are read."""
        rows = self.first_rows()
        return choose_columns(rows, self.sides, str(self.paths[0])) if rows else Columns.of_fields(self.sides)

    def encoded_texts(self) -> Iterable[bytes]:
        """What it would ask the decoder to read, from which one encoding is chosen for all."""
        return ()

    def facts(self) -> list[Any]:
        """What the fingerprint of its shards takes in, beside their bytes and their splits."""
        return [self.sides.second.column]


@cache
def all_layouts() -> list[type[Layout]]:
    modules = (
        importlib.import_module(f"{formats.__name__}.{each.name}")
        for each in pkgutil.iter_modules(formats.__path__)
    )
    found = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Layout) and value.__module__ == module.__name__
    ]
    return sorted(found, key=lambda layout: layout.order)


def layout_of(path: Path, sides: Sides) -> type[Layout]:
    """Raises for a file that cannot hold pairs."""
    try:
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    except OSError as error:
        raise BibridgeError(f"Cannot read {path}: {error.strerror}.") from error
    layout = next(layout for layout in all_layouts() if layout.recognises(path, start, sides))
    if layout.is_text and (refused := known_start(start)):
        raise BibridgeError(f"{path} is {_SPREADSHEET if path.suffix.lower() == '.ods' else refused}.")
    if layout.is_text and sides.files.is_file(path.name):
        raise BibridgeError(f"{path} is a single {sides.files.noun}. Name the folder that holds the pairs.")
    return layout


def known_start(start: bytes) -> str | None:
    """What a file is, if it begins as one that is not read."""
    return next((what for magics, what in _REFUSED_STARTS.items() if start.startswith(magics)), None)


def ascii_part(start: bytes) -> str:
    """Enough to recognise a text by, whatever its encoding."""
    return start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")

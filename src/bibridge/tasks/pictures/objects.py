"""Pairs that are already in Python: a data set, a DataLoader, a DataFrame, or two lists."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from bibridge.data.live import Rows
from bibridge.data.matrices import digest
from bibridge.data.sources import Skip
from bibridge.data.split_names import UnknownSplit, parse_split
from bibridge.modalities.picture.arrays import are_signed
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options, find_columns
from bibridge.tasks.pairs.pairs import content_digest
from bibridge.tasks.pictures.entries import Entry, PicturePairs
from bibridge.tasks.pictures.tables import ROWS_TO_TELL, Row, choose_columns, open_cells

_OF_TUPLES = ("source", "target", "split")


@dataclass(frozen=True)
class TwoLists:
    """The sides, given apart, as a data set."""

    source: Any
    target: Any

    def __post_init__(self) -> None:
        if len(self.source) != len(self.target):
            raise BibridgeError(
                f"Every picture needs a partner, but the source has {len(self.source):,} and the target "
                f"{len(self.target):,}."
            )

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return tuple(getattr(side, "iloc", side)[index] for side in (self.source, self.target))


@dataclass(frozen=True)
class RowReader:
    """How a row of the data set becomes an entry."""

    columns: tuple[str, str]
    split_column: str | None
    signed: tuple[bool, ...]

    def __call__(self, row: Any, index: int) -> Entry:
        cells = _named(row)
        read = partial(open_cells, [cells.get(column) for column in self.columns], self.columns, self.signed)
        return Entry(f"row {index}", parse_split(cells.get(self.split_column or "")), read)


@dataclass(frozen=True)
class PictureRows:
    rows: Rows
    reader: RowReader


def first_objects(data: Any) -> list[Row]:
    """None of a generator, since they could not be put back."""
    rows = _rows_of(data.head(ROWS_TO_TELL) if hasattr(data, "iloc") else data)
    return [_named(rows.read(index)) for index in range(min(len(rows), 1))] if rows else []


def open_objects(data: Any, named: tuple[str | None, str | None], live: bool) -> PicturePairs:
    if (rows := _rows_of(data)) is None:
        raise BibridgeError(
            f"Cannot read pairs of pictures from {type(data).__name__}. Give a list, a DataFrame or a data set that "
            "can be indexed, whose rows are (source, target) or have two columns of pictures."
        )
    name = "the two lists" if isinstance(data, TwoLists) else f"the {type(data).__name__}"
    some = [_named(row) for row in rows.probe()]
    columns = choose_columns(some[:ROWS_TO_TELL], named, name.capitalize())
    signed = tuple(are_signed(row.get(column) for row in some) for column in columns)
    reader = RowReader(columns, find_columns(tuple(some[0]), Options()).split, signed)

    def read() -> Iterator[Entry | Skip]:
        for index, row in enumerate(rows):
            try:
                yield reader(row, index)
            except UnknownSplit as error:
                yield Skip(f"row {index}", reasons.UNKNOWN_SPLIT, str(error))

    @cache
    def fingerprint() -> str:
        # A live data set may draw from a generator of its own, which no seed of ours reaches.
        readable: Iterable[Any] = [] if live and not rows.repeats(content_digest) else rows
        contents = (content_digest([_named(row).get(column) for column in columns]) for row in readable)
        return digest([len(rows), list(columns), *contents])

    return PicturePairs(name, "Python objects", columns, read, fingerprint, PictureRows(rows, reader))


def _rows_of(data: Any) -> Rows | None:
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return Rows(data.to_dict("records"))
    if isinstance(data, Mapping) and data and all(hasattr(part, "column_names") for part in data.values()):
        return Rows(_Splits(data))
    return Rows.of(data)


class _Splits:
    """A DatasetDict as one data set."""

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return sum(map(len, self._parts.values()))

    def __getitem__(self, index: int) -> Row:
        for split, part in self._parts.items():
            if index < len(part):
                return {**part[index], "split": str(split)}
            index -= len(part)
        raise IndexError(index)


def _named(row: Any) -> Row:
    if isinstance(row, Mapping):
        return row
    if not isinstance(row, Sequence) or isinstance(row, str | bytes):
        return {}
    # A third item is a split only where it is a word, and not a class or an index.
    return dict(zip(_OF_TUPLES, row if len(row) > 2 and isinstance(row[2], str) else row[:2], strict=False))

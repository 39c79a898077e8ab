"""Columns of mixed kinds, as in a CSV file or a DataFrame: which hold ids, the split, and the numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

from bibridge.modalities.table.ids import (
    Cells,
    are_distinct,
    as_texts,
    could_be_ids,
    is_counter_name,
    is_id_name,
    is_numbering,
    name_key,
)
from bibridge.modalities.table.numeric_table import (
    NumericTable,
    find_columns,
    not_a_number,
    row_place,
    unknown_key,
)
from bibridge.modalities.table.settings import Reading
from bibridge.modalities.table.spelling import ambiguous_row, is_number, is_word, parse_numbers, proven_mark
from bibridge.modalities.table.summaries import find_summaries
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.runtime.limits import Limit, require_within

_DATE = re.compile(r"\d{1,4}([-./])\d{1,2}\1\d{1,4}\b")
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_AMOUNT = re.compile(r"\W*\d[\d.,\s]*\W*")
_CLASS_NAME = re.compile(r"class|label|category|cluster|target|type", re.IGNORECASE)
_MOST_CLASSES = _MOST_CANDIDATES = 20


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: Cells
    number: int = 0
    """From 1. An index, whose row names stand apart from the columns, has 0."""

    def __str__(self) -> str:
        return f"column {self.header!r}" if self.header else f"column {self.number} (index {self.number - 1})"

    @property
    def name(self) -> str:
        """What --id-column calls it."""
        return self.header or str(self.number or "")

    @property
    def written(self) -> Sequence[str]:
        """Its cells, if they are text."""
        return () if isinstance(self.cells, np.ndarray) else self.cells

    @cached_property
    def texts(self) -> list[str]:
        return as_texts(self.cells)

    @cached_property
    def holds_words(self) -> bool:
        """An amount such as $5 or 5 mg is no word, so that it is refused and not left out."""
        numeric = (is_number(c) or (_STARTS_AS_NUMBER.match(c) and not _DATE.match(c)) for c in self.written)
        return not any(numeric) and any(map(is_word, self.written))

    @cached_property
    def counts_rows(self) -> bool:
        return is_counter_name(self.header) and is_numbering(self.texts)

    def holds_ids(self, named: bool) -> bool:
        """Judging by this column alone, in a table that has `named` columns or not."""
        if not self.number or (named and self.number == 1 and not self.header):
            return True
        if is_id_name(self.header):
            return could_be_ids(self.cells) and not self._holds_classes()
        cells = self.written
        # Nobody writes a measurement as 0042.
        padded = all(map(str.isdecimal, cells)) and any(cell[0] == "0" and len(cell) > 2 for cell in cells)
        names = self.number == 1 and all(is_word(cell) and not _AMOUNT.fullmatch(cell) for cell in cells)
        return bool(cells) and (padded or names) and are_distinct(cells)

    def _holds_classes(self) -> bool:
        """As class_id does. The "sample" of our own results counts draws."""
        if self.header == "sample" or not all(map(is_number, self.texts)):
            return False
        count, rows = len(set(self.texts)), len(self.texts)
        return count < rows if _CLASS_NAME.search(self.header) else count <= min(_MOST_CLASSES, rows / 2)


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: list[Column]
    lines: Sequence[int] = ()
    """Of each row, in a file that has lines."""
    separator: str = ""
    """Empty unless the cells were text in a file."""
    gaps: tuple[int, ...] = ()
    """The rows that came after an empty one."""

    @property
    def width(self) -> int:
        return self.columns[-1].number if self.columns else 0

    @property
    def headers(self) -> list[str]:
        """Empty if the columns have no names."""
        headers = [column.header for column in self.columns if column.number]
        return headers if any(headers) else []

    def numbers(self, slot: str | None, known: list[str] | None, flag: str, reading: Reading) -> NumericTable:
        """The `known` columns, or else those that `slot` stands for, or else all that hold measurements."""
        own, headers = [column for column in self.columns if column.number], self.headers
        if not own or not len(own[0].cells):
            names = f" It has only the column names {some_of(map(repr, headers))}." if headers else ""
            raise BibridgeError(f"{self.name} has no rows of data.{names}")
        require_within(Limit.COLUMNS, f"The width of {self.name}", len(own), "Give fewer.")
        split = next((column for column in own if column.header.casefold() == "split"), None)
        asked = [c for key in reading.id_keys for c in self.columns if name_key(c.name) == key]
        naming = [c for c in self.columns if c in asked or (c is not split and c.holds_ids(bool(headers)))]
        labels = [*naming, *(c for c in own if c.holds_words and c is not split and c not in naming)]
        data = [column for column in own if column is not split and column not in labels]
        if known and headers:
            chosen = [own[place] for place in find_columns(known, headers, self.name)]
        else:
            chosen = self._in_slot(slot, data, flag) if slot else data
        if not chosen:
            raise BibridgeError(f"{self.name} has no column of numbers. Its columns: {some_of(headers)}.")

        values = self._values(chosen, data, reading.decimal)
        if summaries := self._summaries(values, [*labels, *data[:1]]):
            # The label of a total may have hidden a column of ids.
            return self._without(summaries).numbers(slot, known, flag, reading)
        ids = asked or sorted((column for column in naming if column not in chosen), key=_rank_as_ids)[:1]
        self._require_finite(values, chosen, ids)
        left = [c for c in labels if c not in ids and c.number and (c.header or c.holds_words)]
        if left and chosen is data:
            warn(f"{self.name}: left out {some_of(left)}, as text or ids are not measurements.")
        spare = sorted(data, key={*chosen}.__contains__)
        named = (column for column in (*labels, *spare) if column.header)
        candidates = (column for column in named if could_be_ids(column.cells) and not column.counts_rows)
        return NumericTable(
            self.name,
            values,
            [column.header for column in chosen] if headers else None,
            {c.name if asked else "" if is_counter_name(c.header) else c.header: c.texts for c in ids},
            split.texts if split else None,
            slot,
            {column.header: column.cells for column in islice(candidates, _MOST_CANDIDATES)},
            self.gaps,
        )

    def _in_slot(self, slot: str, data: list[Column], flag: str) -> list[Column]:
        """A slot is a column's name or a prefix, or several of them with commas between."""
        if not self.headers:
            raise BibridgeError(
                f"{self.name} has no column names, so {flag} cannot pick {slot!r} from it. "
                "If its first row names them, give --header."
            )
        slot, chosen = unicodedata.normalize("NFC", slot), []
        headers = {c: unicodedata.normalize("NFC", c.header) for c in self.columns if c.number}
        for part in [slot] if slot in headers.values() else filter(None, map(str.strip, slot.split(","))):
            exact = [column for column, header in headers.items() if header == part]
            if not (found := exact or [c for c in data if headers[c].startswith(part.removesuffix("*"))]):
                raise unknown_key(f"{self.name} has no column that starts with", part, self.headers, flag)
            chosen += found
        return list(dict.fromkeys(chosen))

    def _values(self, chosen: list[Column], data: list[Column], decimal: str | None) -> np.ndarray:
        """(rows, chosen), with NaN where a cell is no number.

        A column's own cells settle its decimal mark, or else the flag, or else the other columns, but for notes.
        """
        proven = {column: proven_mark(column.written) for column in (*chosen, *data)}
        usual = {"point": ".", "comma": ","}.get(decimal or "")
        if not usual and any(c.written and not proven[c] for c in chosen):
            marks = {mark for c, mark in proven.items() if mark and not any(map(is_word, c.written))}
            usual = marks.pop() if len(marks) == 1 else None
        for column in (column for column in chosen if not (usual or proven[column])):
            if (row := ambiguous_row(column.written, self.separator)) is not None:
                raise BibridgeError(
                    f"{self.name}, {self._place(row)}, {column}: the mark in {column.cells[row]!r} may stand for "
                    "decimals or thousands. Say which is the decimal mark: --decimal point, or --decimal comma."
                )
        marks_of = {column: proven[column] or usual or "." for column in chosen}
        parsed = [parse_numbers(c.written, marks_of[c]) if c.written else c.cells for c in chosen]
        return np.stack(parsed, axis=1, dtype=np.float64)

    def _summaries(self, values: np.ndarray, labels: list[Column]) -> list[int]:
        sure, unclear = map(sorted, find_summaries(values, [column.written for column in labels]))
        if unclear:
            raise BibridgeError(
                f"{self.name}, {self._place(unclear[0])}, is labelled as a total or a mean, but is not that of "
                "the other rows. Remove it, or give it another label if it is data."
            )
        if sure:
            warn(f"{self.name}: left out {some_of(map(self._place, sure))}, which holds totals or means.")
        return sure

    def _without(self, rows: list[int]) -> Self:
        kept = np.delete(np.arange(len(self.columns[0].cells)), rows)

        def part(cells: Any) -> Any:
            return cells[kept] if isinstance(cells, np.ndarray) else cells and [cells[row] for row in kept]

        columns = [replace(column, cells=part(column.cells)) for column in self.columns]
        return replace(self, columns=columns, lines=part(self.lines))

    def _place(self, row: int, ids: list[str] | None = None) -> str:
        return f"line {self.lines[row]} (row {row + 1})" if self.lines else row_place(row, ids)

    def _require_finite(self, values: np.ndarray, chosen: list[Column], ids: list[Column]) -> None:
        for column, finite in zip(chosen, np.isfinite(values).T, strict=True):
            if not finite.all():
                place = self._place(row := int(finite.argmin()), ids[0].texts if ids else None)
                raise not_a_number(self.name, place, str(column), column.cells[row])


def numbered(headers: Iterable[str], cells: Iterable[Cells]) -> list[Column]:
    return [Column(*parts, number) for number, parts in enumerate(zip(headers, cells, strict=False), start=1)]


def _rank_as_ids(column: Column) -> tuple[bool, bool, bool]:
    """Names that tell the rows apart come first, and the row numbers that pandas and R add, last."""
    return column.counts_rows, not are_distinct(column.texts), is_numbering(column.texts)

"""Columns of mixed kinds, as in a CSV file or a DataFrame: which hold ids, the split, and the numbers."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from bibridge.modalities.table.decimal_marks import decimal_marks
from bibridge.modalities.table.ids import (
    are_distinct,
    are_names,
    are_padded,
    could_be_ids,
    is_counter_name,
    is_id_name,
    is_numbering,
    name_key,
)
from bibridge.modalities.table.numeric_table import (
    NumericTable,
    column_place,
    find_columns,
    not_a_number,
    row_place,
    unknown_key,
)
from bibridge.modalities.table.settings import Reading
from bibridge.modalities.table.spelling import (
    is_missing,
    is_number,
    is_word,
    parse_number,
)
from bibridge.modalities.table.summaries import find_summaries
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.runtime.limits import Limit, require_within

_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_MOST_CANDIDATES = 20
_FIRST_ROWS = 64
"""Most columns show within these that they hold no ids."""


def as_texts(values: Sequence[object] | np.ndarray) -> list[str]:
    """Cells as text. Missing ones are empty, and 3.0 is "3", as it was before pandas met a gap."""
    return [_as_text(value) for value in values]


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


@dataclass(frozen=True)
class Sheet:
    name: str
    headers: list[str] | None
    cells: Sequence[np.ndarray | Sequence[str]]
    """One entry a column: a numeric array, or text."""
    index: list[str] | None = None
    """Row names that are not among the columns."""
    lines: list[int] | None = None
    """Of each row, in a text file."""
    separator: str = ""
    """Empty unless the cells were text in a file."""
    index_name: str | None = None

    def numbers(
        self, slot: str | None, columns: list[str] | None, flag: str, reading: Reading
    ) -> NumericTable:
        """The named `columns`, or else those that `slot` stands for, or else all that hold data."""
        if not self.cells or not len(self.cells[0]):
            names = (
                f" It has only the column names {some_of(map(repr, self.headers))}." if self.headers else ""
            )
            raise BibridgeError(f"{self.name} has no rows of data.{names}")
        require_within(Limit.COLUMNS, f"The width of {self.name}", len(self.cells), "Give fewer.")
        headers = self.headers or [""] * len(self.cells)
        everything = range(len(headers))
        split = next((place for place in everything if headers[place].casefold() == "split"), None)
        asked = self._place_of(reading.id_columns)
        naming = [
            place for place in everything if place == asked or (place != split and self._holds_ids(place))
        ]
        data = [place for place in everything if place != split and place not in naming]
        words = [place for place in data if self._holds_words(place)]
        if columns and self.headers:
            chosen = find_columns(columns, headers, self.name)
        elif slot:
            chosen = self._in_slot(slot, data, flag)
        else:
            chosen = sorted({*data} - {*words})
        if not chosen:
            raise BibridgeError(f"{self.name} has no column of numbers. Its columns: {some_of(headers)}.")

        values = self._values(chosen, naming, reading.decimal)
        if summaries := self._summaries(values, {*naming, *words, *data[:1]}):
            # The label of a total may have hidden a column of ids.
            return self._without(summaries).numbers(slot, columns, flag, reading)
        id_place, id_column = self._ids([place for place in naming if place not in chosen], reading)
        ids = self.index if id_place is None else as_texts(self.cells[id_place])
        self._require_finite(values, chosen, ids)
        # A column with no name that holds ids is a DataFrame's index, and needs no remark.
        left = [p for p in sorted({*words, *naming} - {id_place}) if headers[p] or p in words]
        if left and not (slot or (columns and self.headers)):
            names = some_of(column_place(place, self.headers) for place in left)
            warn(f"{self.name}: left out {names}, as text or ids are not measurements.")
        candidates = (p for p in everything if headers[p] and p != id_place and self._may_hold_ids(p))
        return NumericTable(
            self.name,
            values,
            [headers[place] for place in chosen] if self.headers else None,
            ids,
            None if split is None else as_texts(self.cells[split]),
            slot,
            id_column,
            {headers[place]: as_texts(self.cells[place]) for place in islice(candidates, _MOST_CANDIDATES)},
        )

    def _ids(self, naming: list[int], reading: Reading) -> tuple[int | None, str | None]:
        """The place of the ids, which is None for the index, and their name unless they only count rows."""
        headers = self.headers or [""] * len(self.cells)
        if (asked := self._place_of(reading.id_columns)) is not None:
            return asked, headers[asked] or str(asked + 1)
        if self.index_name in reading.id_columns:
            return None, self.index_name
        best = self._best_id(naming)
        name = (self.index_name or "") if best is None else headers[best]
        return best, None if is_counter_name(name) else name

    def _place_of(self, names: list[str]) -> int | None:
        """Of the first of `names` that is here. A column without a name goes by its number, from 1."""
        headers = self.headers or [""] * len(self.cells)
        keys = [name_key(header) or str(number) for number, header in enumerate(headers, start=1)]
        return next((keys.index(key) for key in map(name_key, names) if key in keys), None)

    def _best_id(self, places: list[int]) -> int | None:
        """Names that tell the rows apart come first, and the row numbers that pandas and R add, last."""

        def rank(place: int) -> tuple[bool, bool, bool]:
            texts, header = as_texts(self.cells[place]), self.headers[place] if self.headers else ""
            return (
                not are_distinct(texts),
                is_numbering(texts),
                is_numbering(texts) and is_counter_name(header),
            )

        best = min(places, key=rank, default=None)
        index_is_better = self.index is not None and not is_numbering(self.index)
        return None if index_is_better else best

    def _holds_ids(self, place: int) -> bool:
        header, cells = self.headers[place] if self.headers else None, self.cells[place]
        if place == 0 and header == "":
            return True
        if header is not None and is_id_name(header):
            return could_be_ids(as_texts(cells))
        return not isinstance(cells, np.ndarray) and (are_padded(cells) or (place == 0 and are_names(cells)))

    def _may_hold_ids(self, place: int) -> bool:
        parts = (
            as_texts(cells)
            for cells in (self.cells[place][:2], self.cells[place][:_FIRST_ROWS], self.cells[place])
        )
        return all(are_distinct(texts) and all(texts) and could_be_ids(texts) for texts in parts)

    def _holds_words(self, place: int) -> bool:
        cells = self.cells[place]
        if isinstance(cells, np.ndarray) or any(_STARTS_AS_NUMBER.match(c) or is_number(c) for c in cells):
            return False
        return any(map(is_word, cells))

    def _in_slot(self, slot: str, data: list[int], flag: str) -> list[int]:
        """A slot is a column's name or a prefix, or several of them with commas between."""
        if not self.headers:
            raise BibridgeError(
                f"{self.name} has no column names, so {flag} cannot pick {slot!r} from it. "
                "If its first row names them, give --header."
            )
        slot, *headers = (unicodedata.normalize("NFC", name) for name in (slot, *self.headers))
        chosen = []
        for part in [slot] if slot in headers else [part.strip() for part in slot.split(",") if part.strip()]:
            exact = [place for place, header in enumerate(headers) if header == part]
            found = exact or [place for place in data if headers[place].startswith(part.removesuffix("*"))]
            if not found:
                raise unknown_key(f"{self.name} has no column that starts with", part, headers, flag)
            chosen += found
        return list(dict.fromkeys(chosen))

    def _summaries(self, values: np.ndarray, places: set[int]) -> list[int]:
        """The rows of totals and means. Their labels are sought in the columns at `places`."""
        texts = (self.cells[place] for place in places)
        labels = [
            cells for cells in (*texts, self.index or []) if not isinstance(cells, np.ndarray) and cells
        ]
        sure, doubtful = find_summaries(values, labels)
        if sure:
            warn(
                f"{self.name}: left out {some_of(map(self._short_place, sure))}, which holds totals or means."
            )
        elif doubtful:
            places_in_words = some_of(map(self._short_place, doubtful))
            warn(f"{self.name}: {places_in_words} was kept, but may hold totals or means. If so, remove it.")
        return sure

    def _without(self, rows: list[int]) -> Self:
        kept = np.delete(np.arange(len(self.cells[0])), rows)

        def part(cells: Any) -> Any:
            return cells[kept] if isinstance(cells, np.ndarray) else cells and [cells[row] for row in kept]

        return replace(self, cells=[*map(part, self.cells)], index=part(self.index), lines=part(self.lines))

    def _short_place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row + 1}"

    def _place(self, row: int, ids: list[str] | None = None) -> str:
        return f"line {self.lines[row]} (row {row + 1})" if self.lines else row_place(row, ids)

    def _values(self, places: list[int], naming: list[int], decimal: str | None) -> np.ndarray:
        """(rows, places), with NaN where a cell is no number."""
        texts = {place: cells for place, cells in enumerate(self.cells) if not isinstance(cells, np.ndarray)}
        marks = decimal_marks(
            {place: texts[place] for place in places if place in texts},
            (cells for place, cells in texts.items() if place not in naming),
            self.separator,
            decimal,
            lambda row, place: f"{self.name}, {self._place(row)}, {column_place(place, self.headers)}",
        )
        columns = [_parse(texts[p], marks[p]) if p in texts else self.cells[p] for p in places]
        return np.stack(columns, axis=1, dtype=np.float64)

    def _require_finite(self, values: np.ndarray, places: list[int], ids: list[str] | None) -> None:
        for place, column in zip(places, np.isfinite(values).T, strict=True):
            if not column.all():
                cell = self.cells[place][row := int(column.argmin())]
                gap = not self.lines and isinstance(cell, str) and is_missing(cell)
                where = self._place(row, ids), column_place(place, self.headers)
                raise not_a_number(self.name, *where, np.nan if gap else cell)


def _parse(cells: Sequence[str], mark: str) -> np.ndarray:
    """NaN where a cell is no number."""
    if mark == "." and "_" not in "".join(cells):  # Python would read 1_2 as twelve.
        with suppress(ValueError):
            return np.array(cells, np.float64)
    return np.array([parse_number(cell, mark) for cell in cells], np.float64)

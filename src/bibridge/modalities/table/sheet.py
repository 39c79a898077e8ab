"""Columns of mixed kinds, as in a CSV file or a DataFrame: which hold ids, the split, and the numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bibridge.modalities.table.numeric_table import (
    NumericTable,
    column_place,
    find_columns,
    not_a_number,
    row_place,
    unknown_key,
)
from bibridge.modalities.table.spelling import is_missing, is_number, is_word, parse_number, proven_mark
from bibridge.runtime.errors import BibridgeError, some_of, warn

_ID_NAME = re.compile(
    r"(?i:(?:.*[ _.-])?ids?|index|row|row.?names?|name|barcode|cell|sample|obs_names|unnamed: 0)|.*[a-z]I[Dd]"
)
_AMOUNT = re.compile(r"\W*\d[\d.,\s]*\W*")
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_WHOLE = re.compile(r"\d+")


def is_id_name(header: str) -> bool:
    return _ID_NAME.fullmatch(header) is not None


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

    def numbers(self, slot: str | None, columns: list[str] | None, flag: str) -> NumericTable:
        """The named `columns`, or else those that `slot` stands for, or else all that hold data."""
        if not self.cells or not len(self.cells[0]):
            raise BibridgeError(f"{self.name} has no rows of data.")
        headers = self.headers or [""] * len(self.cells)
        everything = range(len(headers))
        split = next((place for place in everything if headers[place].casefold() == "split"), None)
        naming = [place for place in everything if place != split and self._holds_ids(place)]
        data = [place for place in everything if place != split and place not in naming]
        if columns and self.headers:
            chosen = find_columns(columns, headers, self.name)
        elif slot:
            chosen = self._in_slot(slot, data, flag)
        else:
            chosen = [place for place in data if not self._holds_words(place)]
            # A column with no name that holds ids is a DataFrame's index, and needs no remark.
            left = sorted({*data, *naming} - {*chosen, self._best_id(naming)})
            if named := [column_place(p, self.headers) for p in left if headers[p] or p in data]:
                warn(f"{self.name}: left out {some_of(named)}, as text or ids are not measurements.")
        if not chosen:
            raise BibridgeError(f"{self.name} has no column of numbers. Its columns: {some_of(headers)}.")
        id_place = self._best_id([place for place in naming if place not in chosen])
        ids = self.index if id_place is None else as_texts(self.cells[id_place])
        return NumericTable(
            self.name,
            np.stack([self._column(place, ids) for place in chosen], axis=1),
            [headers[place] for place in chosen] if self.headers else None,
            ids,
            None if split is None else as_texts(self.cells[split]),
            slot,
        )

    def _best_id(self, places: list[int]) -> int | None:
        """Names that tell the rows apart come first, and the row numbers that pandas and R add, last."""

        def rank(place: int) -> tuple[bool, bool]:
            texts = as_texts(self.cells[place])
            return len(set(texts)) < len(texts), is_numbering(texts)

        best = min(places, key=rank, default=None)
        index_is_better = self.index is not None and not is_numbering(self.index)
        return None if index_is_better else best

    def _holds_ids(self, place: int) -> bool:
        header = self.headers[place] if self.headers else None
        if place == 0 and header == "":
            return True
        named = header is not None and is_id_name(header)
        if not named and (place > 0 or isinstance(self.cells[place], np.ndarray)):
            return False
        texts = as_texts(self.cells[place])
        if named:  # An "index" with fractions is a measurement.
            return all(_WHOLE.fullmatch(text) or not is_number(text) for text in texts)
        return len(set(texts)) == len(texts) and all(is_word(t) and not _AMOUNT.fullmatch(t) for t in texts)

    def _holds_words(self, place: int) -> bool:
        cells = self.cells[place]
        if isinstance(cells, np.ndarray) or any(_STARTS_AS_NUMBER.match(c) or is_number(c) for c in cells):
            return False
        return any(map(is_word, cells))

    def _in_slot(self, slot: str, data: list[int], flag: str) -> list[int]:
        """A slot is a column's name or a prefix, or several of them with commas between."""
        if not self.headers:
            raise BibridgeError(f"{self.name} has no column names, so {flag} cannot pick {slot!r} from it.")
        headers, chosen = self.headers, []
        for part in [slot] if slot in headers else [part.strip() for part in slot.split(",") if part.strip()]:
            exact = [place for place, header in enumerate(headers) if header == part]
            found = exact or [place for place in data if headers[place].startswith(part.removesuffix("*"))]
            if not found:
                raise unknown_key(f"{self.name} has no column that starts with", part, headers, flag)
            chosen += found
        return list(dict.fromkeys(chosen))

    @cached_property
    def _decimal_mark(self) -> str | None:
        """Columns of ids are no evidence, and one decimal comma outweighs any number of points."""
        texts = (c for p, c in enumerate(self.cells) if not (isinstance(c, np.ndarray) or self._holds_ids(p)))
        marks = {proven_mark(cells) for cells in texts}
        return "," if "," in marks else "." if "." in marks else None

    def _column(self, place: int, ids: list[str] | None) -> np.ndarray:
        cells = self.cells[place]
        column = column_place(place, self.headers)

        def row(number: int) -> str:
            return f"line {self.lines[number]} (row {number + 1})" if self.lines else row_place(number, ids)

        if isinstance(cells, np.ndarray):
            values = cells.astype(np.float64)
        else:
            mark = proven_mark(cells) or self._decimal_mark
            unclear = (n for n, cell in enumerate(cells) if "," in cell and is_number(cell))
            if mark is None and (number := next(unclear, None)) is not None:
                raise BibridgeError(
                    f"{self.name}, {row(number)}, {column}: the comma in {cells[number]!r} may mark decimals "
                    "or thousands. Save the file with decimal points and no thousands separators."
                )
            values = _parse(cells, mark or ".")
        if not np.isfinite(values).all():
            number = int(np.isfinite(values).argmin())
            cell = cells[number]
            gap = not self.lines and isinstance(cell, str) and is_missing(cell)
            raise not_a_number(self.name, row(number), column, np.nan if gap else cell)
        return values


def is_numbering(ids: list[str]) -> bool:
    """Whether ids only count the rows, from 0 or from 1."""
    return any(all(text == str(n) for n, text in enumerate(ids, start)) for start in (0, 1))


def _parse(cells: Sequence[str], mark: str) -> np.ndarray:
    """NaN where a cell is no number."""
    if mark == "." and "_" not in "".join(cells):  # Python would read 1_2 as twelve.
        with suppress(ValueError):
            return np.array(cells, np.float64)
    return np.array([parse_number(cell, mark) for cell in cells], np.float64)

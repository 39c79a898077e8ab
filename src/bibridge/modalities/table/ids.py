"""Telling the names of rows from measurements, and comparing names that were saved by different programs."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np

from bibridge.modalities.table.spelling import is_number

Cells: TypeAlias = np.ndarray | Sequence[str]
"""One column: numbers, or text."""

_COUNTER_NAME = re.compile(r"|index|row|row.?names?|unnamed: 0", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:(?:.*[ _.-])?ids?|index|row|row.?names?|name|barcode|cell|sample|obs_names|unnamed: 0)|.*[a-z]I[Dd]"
)
_WHOLE = re.compile(r"(\d{1,99}|\d{1,3}(?:,\d{3}){1,9})(?:[.,]0{1,2})?")
_ROUNDED_BY_EXCEL = re.compile(r"\d[.,]?\d*E\+1[1-9]")


def is_id_name(header: str) -> bool:
    return _ID_NAME.fullmatch(header) is not None


def is_counter_name(header: str) -> bool:
    """Whether programs give this name to the row numbers that they add."""
    return _COUNTER_NAME.fullmatch(header) is not None


def is_numbering(ids: Sequence[str]) -> bool:
    """Whether ids only count the rows, from 0 or from 1."""
    return any(all(text == str(n) for n, text in enumerate(ids, start)) for start in (0, 1))


def could_be_ids(cells: Cells) -> bool:
    """Ids are text or whole numbers. An "index" with fractions is a measurement."""
    if isinstance(cells, np.ndarray):
        return bool(((cells >= 0) & (np.trunc(cells) == cells)).all())
    return all(
        _WHOLE.fullmatch(text) or _ROUNDED_BY_EXCEL.fullmatch(text) or not is_number(text) for text in cells
    )


def are_distinct(cells: Sequence[Hashable] | np.ndarray) -> bool:
    return len(set(cells)) == len(cells)


def name_key(name: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def id_keys(cells: Cells) -> list[Hashable]:
    """Equal for 0042, 42 and 42.0, since spreadsheets and pandas turn one into another."""
    if isinstance(cells, np.ndarray):
        return cells.tolist()
    return [int(m[1].replace(",", "")) if (m := _WHOLE.fullmatch(text)) else name_key(text) for text in cells]


def as_texts(values: Sequence[object] | np.ndarray) -> list[str]:
    """Cells as text. Missing ones are empty, and 3.0 is "3", as it was before pandas met a gap."""
    return [_as_text(value) for value in values]


def _as_text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else str(value).strip()

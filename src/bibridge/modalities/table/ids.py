"""Telling the names of rows from measurements, and comparing names that were saved by different programs."""

import re
import unicodedata
from collections.abc import Sequence

from bibridge.modalities.table.spelling import is_number, is_word

_ID_NAME = re.compile(
    r"(?i:(?:.*[ _.-])?ids?|index|row|row.?names?|name|barcode|cell|sample|obs_names|unnamed: 0)|.*[a-z]I[Dd]"
)
_COUNTER_NAME = re.compile(r"|index|row|row.?names?|unnamed: 0", re.IGNORECASE)
_AMOUNT = re.compile(r"\W*\d[\d.,\s]*\W*")
_WHOLE = re.compile(r"(\d+|\d{1,3}(?:,\d{3})+)(?:[.,]0{1,2})?")
_ROUNDED_BY_EXCEL = re.compile(r"\d[.,]?\d*E\+1[1-9]")


def is_id_name(header: str) -> bool:
    return _ID_NAME.fullmatch(header) is not None


def is_counter_name(header: str) -> bool:
    """Whether programs give this name to the row numbers that they add."""
    return _COUNTER_NAME.fullmatch(header) is not None


def is_numbering(ids: Sequence[str]) -> bool:
    """Whether ids only count the rows, from 0 or from 1."""
    return any(all(text == str(n) for n, text in enumerate(ids, start)) for start in (0, 1))


def is_whole(text: str) -> bool:
    return _WHOLE.fullmatch(text) is not None


def could_be_ids(texts: Sequence[str]) -> bool:
    """An "index" with fractions is a measurement."""
    return all(is_whole(text) or not is_number(text) or _ROUNDED_BY_EXCEL.fullmatch(text) for text in texts)


def are_names(texts: Sequence[str]) -> bool:
    return all(is_word(text) and not _AMOUNT.fullmatch(text) for text in texts) and are_distinct(texts)


def are_padded(texts: Sequence[str]) -> bool:
    """Nobody writes a measurement as 0042."""
    digits = all(text.isdecimal() for text in texts)
    return digits and any(text[0] == "0" and len(text) > 2 for text in texts) and are_distinct(texts)


def are_distinct(texts: Sequence[str]) -> bool:
    return len(set(texts)) == len(texts)


def name_key(name: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def id_keys(ids: Sequence[str]) -> list[str]:
    """Equal for 0042, 42 and 42.0, since spreadsheets and pandas turn one into another."""
    wholes = map(_WHOLE.fullmatch, ids)
    return [
        whole[1].replace(",", "").lstrip("0") or "0" if whole else name_key(text)
        for text, whole in zip(ids, wholes, strict=True)
    ]

"""Numbers written as text. 1,234 and 1.234 can both be read in two ways."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from bibridge.data.delimited import StoredNumber

_STAND_INS = re.compile(r"|#?n/?a|nan|<na>|null|none|[-?.]|[+-]?inf(inity)?", re.IGNORECASE)
_TRUTHS = {"true": 1.0, "false": 0.0}
_OTHER_MARK = {".": ",", ",": "."}
_SPACING = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}(?!\d))")
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}


def parse_number(cell: str, mark: str) -> float | None:
    """The value of a cell, where `mark` is the decimal mark and the other one groups thousands."""
    mark = "." if isinstance(cell, StoredNumber) else mark
    cell = _SPACING.sub("", cell).replace("\u2212", "-")
    if _WITH_MARK[mark].fullmatch(cell):
        return float(cell.replace(_OTHER_MARK[mark], "").replace(mark, "."))
    return _TRUTHS.get(cell.casefold())


def parse_numbers(cells: Sequence[str], mark: str) -> np.ndarray:
    """NaN where a cell is no number."""
    if mark == "." and "_" not in "".join(cells):  # Python would read 1_2 as twelve.
        with suppress(ValueError):
            return np.array(cells, np.float64)
    return np.array([parse_number(cell, mark) for cell in cells], np.float64)


def is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")


def is_word(cell: str) -> bool:
    """Text that is neither a number nor a stand-in for one."""
    return not (is_number(cell) or _STAND_INS.fullmatch(cell))


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def ambiguous_row(cells: Sequence[str], separator: str) -> int | None:
    """In a column that proves no mark, the first number that may be a thousand times what it seems."""
    # A point is a decimal one unless something speaks for thousands. Semicolons come from countries that group
    # with points. A fixed number of decimals leaves no whole numbers, and the shortest spelling no final zeros.
    wholes = sum(cell.lstrip("+-").isdecimal() and cell != "0" for cell in cells)
    padded = any("." in cell and cell.endswith("0") for cell in cells)
    marks = ",." if separator == ";" or wholes > 2 or (wholes and padded) else ","
    for row, cell in enumerate(cells):
        if any(mark in cell for mark in marks) and not isinstance(cell, StoredNumber) and is_number(cell):
            return row
    return None

"""Whether a point or a comma marks the decimals of each column. 1,234 and 1.234 can both be read in two ways."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from bibridge.data.delimited import StoredNumber
from bibridge.modalities.table.spelling import is_number, is_word, parse_number
from bibridge.runtime.errors import BibridgeError, warn

_CURE = "Say which mark is the decimal one: --decimal point, or --decimal comma."


def decimal_marks(
    columns: Mapping[int, Sequence[str]],
    evidence: Iterable[Sequence[str]],
    separator: str,
    asked: str | None,
    where: Callable[[int, int], str],
) -> dict[int, str]:
    """A column's own cells decide, then the flag that was `asked`, then the table's columns as `evidence`.

    `separator` is that of a text file, or else empty. `where` names a row of a column.
    """
    proven = {place: _proven_mark(cells) for place, cells in columns.items()}
    unclear = {
        place: rows[0]
        for place, cells in columns.items()
        if not proven[place] and (rows := _rows_with(",", cells) or _rows_with(".", cells))
    }
    usual = unclear and ({"point": ".", "comma": ","}.get(asked or "") or _agreed_mark(evidence))
    if unclear and not usual:
        doubts = []
        for place, row in unclear.items():
            cell = columns[place][row]
            mark = "comma" if "," in cell else "point"
            doubts.append(f"{where(row, place)}: the {mark} in {cell!r} may mark decimals or thousands.")
            if mark == "comma" or _looks_grouped(columns[place], separator):
                raise BibridgeError(f"{doubts[-1]} {_CURE}")
        if separator == ";":  # Semicolons come from countries where a point marks thousands.
            warn(f"{doubts[0]} It was read as a decimal point. {_CURE}")
    return {place: mark or (place in unclear and usual) or "." for place, mark in proven.items()}


def _rows_with(mark: str, cells: Sequence[str]) -> list[int]:
    """The first, if there is one."""
    written = ((row, cell) for row, cell in enumerate(cells) if not isinstance(cell, StoredNumber))
    return next(([row] for row, cell in written if mark in cell and is_number(cell)), [])


def _proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def _agreed_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """Dates and notes are no evidence."""
    marks = {mark for cells in columns if (mark := _proven_mark(cells)) and not any(map(is_word, cells))}
    return marks.pop() if len(marks) == 1 else None


def _looks_grouped(cells: Sequence[str], separator: str) -> bool:
    """Whether numbers such as 1.234 stand among whole ones, as they do where the point marks thousands."""
    # A fixed number of decimals would leave no whole numbers, and the shortest spelling no zeros at the end.
    wholes = sum(cell.lstrip("+-").isdecimal() and cell != "0" for cell in cells)
    padded = any("." in cell and cell.endswith("0") for cell in cells)
    return wholes > 0 and (separator == ";" or padded or wholes > 2)

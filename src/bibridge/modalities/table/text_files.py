"""A table of numbers in a text file: where its data starts, and whether it has column names."""

import gzip
import re
import zlib
from dataclasses import replace
from itertools import pairwise, zip_longest
from pathlib import Path

from bibridge.data.delimited import Row, Table, decode_text, parse_table, read_text
from bibridge.modalities.table.sheet import Sheet, is_id_name, is_numbering
from bibridge.modalities.table.spelling import is_number, is_word
from bibridge.runtime.errors import BibridgeError, first_line, some_of, warn

_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")
_TOTALS = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


def read_delimited(path: Path) -> Sheet:
    name = str(path)
    above, rows, separator = _split(_text(path), name)
    header, rows = _find_header(above, rows, separator, name)
    _report_gaps(rows, name)
    if header and not all(map(is_number, header)):  # Joined files repeat their header.
        rows = [row for row in rows if row.cells != header]
    if len(rows) > 1 and _TOTALS.fullmatch(rows[-1].cells[0]):
        warn(f"{name}: left out line {rows.pop().line}, which holds totals.")
    width = len(header or rows[0].cells)
    for row in rows:
        if any(row.cells[width:]):
            raise BibridgeError(
                f"{name}, line {row.line}: {len(row.cells)} cells where the table has {width} columns. "
                "Remove the extra ones. Decimal commas need quotation marks, or semicolons between cells."
            )
    columns = zip_longest(header or [""] * width, *(row.cells[:width] for row in rows), fillvalue="")
    filled = [column for column in columns if any(column)]
    return Sheet(
        name,
        [_FORMULA_GUARD.sub("", column[0]) for column in filled] if header else None,
        [column[1:] for column in filled],
        lines=[row.line for row in rows],
    )


def _text(path: Path) -> str:
    if path.suffix.lower() != ".gz":
        return read_text(path)
    try:
        text = decode_text(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, zlib.error) as error:
        raise BibridgeError(f"Cannot unpack {path}: {first_line(error)}") from error
    if text is None:
        raise BibridgeError(f"{path} does not hold text. Unpack it, and save the table as CSV.")
    return text


def _split(text: str, name: str) -> tuple[Row | None, list[Row], str]:
    """The row just above the first full one, the rows from that one on, and the separator."""
    table = parse_table(text, name)
    rows, start, separator = _all_rows(table), table.header.line, table.separator
    if len(rows[-1].cells) == 1 and sum(map(is_number, rows[-1].text.split())) > 1:
        # Spaces between the cells, as numpy.savetxt and R's write.table put them.
        spaced = _all_rows(replace(table, separator=" "))
        rows = [row._replace(cells=[cell for cell in row.cells if cell not in ("", "#")]) for row in spaced]
        start, separator = next(row.line for row in rows if len(row.cells) == len(rows[-1].cells)), " "
    above = [row for row in rows if row.line < start]
    return above[-1] if above else None, rows[len(above) :], separator


def _all_rows(table: Table) -> list[Row]:
    return list(replace(table, header=Row(0, [], "")).rows(with_header=True))


def _find_header(
    above: Row | None, rows: list[Row], separator: str, name: str
) -> tuple[list[str] | None, list[Row]]:
    """The column names, if there are any, and the rows of data."""
    while len(rows) > 2 and _is_title(rows[0], rows[1]):
        rows = rows[1:]
    first = rows[0].cells
    if _names_columns(first, rows[1:]):
        return [first[0].removeprefix("# "), *first[1:]], rows[1:]
    if above is None:
        return None, rows
    if len(above.cells) == len(first) and not above.cells[0]:
        return above.cells, rows
    halved = separator == "," and len(above.cells) < len(first) <= 2 * len(above.cells)
    if halved and all(_is_integer(part) for row in rows for part in row.text.split(",")):
        raise BibridgeError(
            f"{name}, line {rows[0].line}: {rows[0].text[:40]!r} has more cells than the line above, so "
            "its commas may be decimal ones. Save the file with decimal points, and name every column."
        )
    if len(above.cells) == len(first) - 1 and _starts_with_row_names(rows):
        return ["", *above.cells], rows  # R gives the column of row names no name.
    return None, rows


def _is_title(row: Row, following: Row) -> bool:
    """Words above a fuller row of words, or above the name of a lone column after an empty line."""
    filled, filled_below = ([cell for cell in cells if cell] for cells in (row.cells, following.cells))
    apart = len(following.cells) == 1 and following.line > row.line + 1
    return (apart or len(filled) < len(filled_below)) and all(map(is_word, filled_below))


def _starts_with_row_names(rows: list[Row]) -> bool:
    leading = [row.cells[0] for row in rows]
    return rows[0].text.startswith('"') or is_numbering(leading) or all(map(is_word, leading))


def _is_integer(cell: str) -> bool:
    return cell.lstrip("+-").isdigit()


def _names_columns(cells: list[str], below: list[Row]) -> bool:
    if is_id_name(cells[0]):
        return True
    made_up = [str(number) for number in range(len(cells))]  # The names that pandas gives to unnamed columns.
    if not cells[0] and below and (cells[1:] == made_up[:-1] or _starts_with_row_names(below)):
        return True
    if cells == made_up:
        return len(cells) > 4 or any(not _is_integer(cell) for row in below for cell in row.cells)
    # A word counts for nothing above a column of words, such as ids or the split.
    under = below[-1].cells if below else []
    telling = [cell for cell, last in zip_longest(cells, under, fillvalue="") if cell and not is_word(last)]
    return 2 * sum(map(is_word, telling)) >= len(telling) if telling else any(map(is_word, cells))


def _report_gaps(rows: list[Row], name: str) -> None:
    """An empty row may be a row of missing values, whose loss would shift the rows below it."""
    ends = ((row.line + row.text.count("\n") + 1, following.line) for row, following in pairwise(rows))
    if empty := [line for end, start in ends for line in range(end, start)]:
        warn(f"{name}: skipped {len(empty):,} empty rows, at line {some_of(empty)}.")

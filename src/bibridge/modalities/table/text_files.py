"""A table of numbers in a text file or a worksheet: where its data starts, and whether it has column names."""

import gzip
import zlib
from itertools import pairwise, zip_longest
from pathlib import Path

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import Row, Table, parse_table, unguarded
from bibridge.data.workbooks import read_workbook
from bibridge.modalities.table.ids import is_id_name, is_numbering, name_key
from bibridge.modalities.table.numbered_columns import signs_of_names
from bibridge.modalities.table.settings import Reading
from bibridge.modalities.table.sheet import Sheet
from bibridge.modalities.table.spelling import is_number, is_word
from bibridge.runtime.errors import BibridgeError, first_line, some_of, warn
from bibridge.runtime.limits import Limit, require_within


def read_delimited(path: Path, reading: Reading) -> Sheet:
    decoder, name = Decoder(reading.encoding), str(path)
    text = decoder.decode(_unpacked(path), name) if path.suffix.lower() == ".gz" else decoder.read(path)
    table = parse_table(text, name)
    return _sheet(_split_at_spaces(text, name) if _is_spaced(table) else table, reading)


def read_excel(path: Path, reading: Reading) -> Sheet | dict[str, Sheet]:
    """Several sheets of numbers are slots, under their titles. Sheets of notes do not count."""
    tables = read_workbook(path)
    numeric = {
        title: table
        for title, table in tables.items()
        if 2 * sum(any(map(is_number, row.cells)) for row in table.rows) >= len(table.rows)
    }
    if len(numeric) > 1:
        return {title: _sheet(table, reading) for title, table in numeric.items()}
    return _sheet(next(iter((numeric or tables).values())), reading)


def _unpacked(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            size = file.seek(Limit.TABLE_BYTES.most + 1)  # This counts the bytes without keeping them.
            require_within(Limit.TABLE_BYTES, f"The unpacked size of {path}", size, "Save it as Parquet.")
            file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise BibridgeError(f"Cannot unpack {path}: {first_line(error)}") from error


def _is_spaced(table: Table) -> bool:
    """As numpy.savetxt and R's write.table save it. Under a single name, though, 1 234 is one number."""
    first, last = table.rows[table.start], table.rows[-1]
    grouped = is_word(first.text) and " " not in first.text and is_number(last.text)
    return (
        len(last.cells) == 1 and sum(map(is_number, last.text.replace('"', "").split())) > 1 and not grouped
    )


def _split_at_spaces(text: str, name: str) -> Table:
    spaced = parse_table(text, name, separators=" ").rows
    rows = [row._replace(cells=[cell for cell in row.cells if cell not in ("", "#")]) for row in spaced]
    rows = [row for row in rows if row.cells]
    return Table.of(name, " ", rows, lambda cells: len(cells) == len(rows[-1].cells))


def _sheet(table: Table, reading: Reading) -> Sheet:
    header, rows = _find_header(table, reading)
    _report_gaps(rows, table.name)
    if header and not all(map(is_number, header)):  # Joined files repeat their header.
        rows = [row for row in rows if row.cells != header]
    width = len(header) if header else max((len(row.cells) for row in rows[:2]), default=0)
    for row in rows:
        if any(row.cells[width:]):
            raise BibridgeError(
                f"{table.name}, line {row.line}: {len(row.cells)} cells where the table has {width} columns. "
                "Remove the extra ones. Numbers with commas need quotation marks, or semicolons between cells."
            )
    columns = zip_longest(header or [""] * width, *(row.cells[:width] for row in rows), fillvalue="")
    filled = [
        [*map(unguarded, column)] if "'" in "".join(column) else column for column in columns if any(column)
    ]
    return Sheet(
        table.name,
        [str(column[0]) for column in filled] if header else None,
        [column[1:] for column in filled],
        lines=[row.line for row in rows],
        separator=table.separator,
    )


def _find_header(table: Table, reading: Reading) -> tuple[list[str] | None, list[Row]]:
    """The column names, if there are any, and the rows of data."""
    start = table.start
    while len(table.rows) > start + 2 and _is_title(*table.rows[start : start + 2]):
        start += 1
    above, rows = table.rows[:start], table.rows[start:]
    first = rows[0].cells
    if reading.header is not False:
        if _names_columns(first, rows[1:], reading):
            return [first[0].removeprefix("# "), *first[1:]], rows[1:]
        for place, row in reversed(list(enumerate(above))):
            if header := _short_header(table, row, rows):
                return header, table.rows[place + 1 :]
        if reading.header or _is_named_by_numbers(rows, table.name):
            return first, rows[1:]
    # Rows with gaps look like titles, but a title has no cell of numbers.
    while (
        above
        and len(cells := above[-1].cells) > 1
        and any(map(is_number, cells))
        and not any(map(is_word, cells[1:]))
    ):
        rows.insert(0, above.pop())
    if above and (len(above[-1].cells) > 1 or not is_word(above[-1].cells[0])):
        warn(f"{table.name}: skipped line {above[-1].line} as a title, and the columns have no names.")
    return None, rows


def _short_header(table: Table, row: Row, rows: list[Row]) -> list[str] | None:
    """The names in a row that is less full than the `rows` of data, if that is what it holds."""
    names, first = row.cells, rows[0].cells
    if len(names) == len(first) and not names[0] and (len(names) == 2 or any(map(is_word, names))):
        return names if is_word(names[-1]) or _starts_with_row_names(rows) else None
    if row.line != table.rows[-len(rows) - 1].line or len(names) >= len(first):
        return None
    if len(names) > 1 and all(map(is_word, names)) and not any(any(r.cells[len(names) :]) for r in rows):
        return names  # Only the rows of data end in a separator.
    halved = table.separator == "," and len(first) <= 2 * len(names)
    if halved and all(_is_integer(part) for each in rows for part in each.text.split(",")):
        raise BibridgeError(
            f"{table.name}, line {rows[0].line}: {rows[0].text[:40]!r} has more cells than the line above, so "
            "its commas may be decimal ones. Save the file with decimal points, and name every column."
        )
    if len(names) == len(first) - 1 and _starts_with_row_names(rows) and not _has_gaps(names):
        return ["", *names]  # R gives the column of row names no name.
    return None


def _has_gaps(cells: list[str]) -> bool:
    """Whether a short row is an id and a few of its numbers."""
    return len(cells) > 1 and is_word(cells[0]) and not any(map(is_word, cells[1:]))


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


def _names_columns(cells: list[str], below: list[Row], reading: Reading) -> bool:
    present = {name_key(cell) for cell in cells}
    known = [names for names in reading.known_columns if {*map(name_key, names)} <= present]
    named_ids = (name for name in reading.id_columns if not name.isdecimal())
    if is_id_name(cells[0]) or known or present & {*map(name_key, named_ids)}:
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


def _is_named_by_numbers(rows: list[Row], name: str) -> bool:
    signs = signs_of_names(rows[0].cells, [row.cells for row in rows[1:]])
    where = f"{name}, line {rows[0].line} ({some_of(rows[0].cells, 4)})"
    if signs > 1:
        warn(
            f"{where}, was read as the names of the columns. --header confirms it, and --no-header makes it data."
        )
    elif signs:
        warn(f"{where}, was read as data, but is unlike the rest. If it names the columns, give --header.")
    return signs > 1


def _report_gaps(rows: list[Row], name: str) -> None:
    """An empty row may be a row of missing values, whose loss would shift the rows below it."""
    ends = ((row.line + row.text.count("\n") + 1, following.line) for row, following in pairwise(rows))
    if empty := [line for end, start in ends for line in range(end, start)]:
        warn(f"{name}: skipped {len(empty):,} empty rows, at line {some_of(empty)}.")

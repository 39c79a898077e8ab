"""A table of numbers in a text file or a worksheet: where its data starts, and whether it has column names."""

import gzip
import zlib
from collections import Counter
from itertools import pairwise, zip_longest
from pathlib import Path
from statistics import median_low

import numpy as np

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import Row, Table, parse_table, split_rows, unguarded
from bibridge.data.workbooks import WORKBOOK_SUFFIXES, read_workbook
from bibridge.modalities.table.ids import are_distinct, is_id_name, is_numbering, name_key
from bibridge.modalities.table.settings import Reading
from bibridge.modalities.table.sheet import Sheet, numbered
from bibridge.modalities.table.spelling import is_number, is_word, parse_number
from bibridge.runtime.errors import BibridgeError, first_line, some_of, warn
from bibridge.runtime.limits import Limit, require_within

_SAMPLE_ROWS = 60


def read_sheets(path: Path, reading: Reading) -> Sheet | dict[str, Sheet]:
    """Several sheets of numbers are slots, under their titles. Sheets of notes do not count."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return _sheet(parse_table(_text_of(path, Decoder(reading.encoding)), str(path)), reading)
    tables = read_workbook(path)
    numeric = {title: table for title, table in tables.items() if _is_mostly_numbers(table)}
    if len(numeric) > 1:
        return {title: _sheet(table, reading) for title, table in numeric.items()}
    return _sheet(next(iter((numeric or tables).values())), reading)


def _text_of(path: Path, decoder: Decoder) -> str:
    if path.suffix.lower() != ".gz":
        return decoder.read(path)
    try:
        with gzip.open(path) as file:
            size = file.seek(Limit.TABLE_BYTES.most + 1)  # This counts the bytes without keeping them.
            require_within(Limit.TABLE_BYTES, f"The unpacked size of {path}", size, "Save it as Parquet.")
            file.seek(0)
            return decoder.decode(file.read(), str(path))
    except (OSError, EOFError, zlib.error) as error:
        raise BibridgeError(f"Cannot unpack {path}: {first_line(error)}") from error


def _is_mostly_numbers(table: Table) -> bool:
    rows = table.rows[:_SAMPLE_ROWS]
    return 2 * sum(any(map(is_number, row.cells)) for row in rows) >= len(rows)


def _sheet(table: Table, reading: Reading) -> Sheet:
    header, rows = _find_header(table, _split_at_spaces(table), reading)
    # An empty row may be a row of missing values, whose loss shifts the rows below it.
    ends = [row.line + row.text.count("\n") + 1 for row in rows]
    gaps = tuple(place for place in range(1, len(rows)) if rows[place].line > ends[place - 1])
    if gaps:
        warn(f"{table.name}: skipped empty rows, at line {some_of(ends[place - 1] for place in gaps)}.")
    if not all(map(is_number, header)):  # Joined files repeat their header.
        rows = [row for row in rows if row.cells != header]
    width = len(header) or max(len(row.cells) for row in rows[:2])
    if wide := next((row for row in rows if any(row.cells[width:])), None):
        raise BibridgeError(
            f"{table.name}, line {wide.line}: {len(wide.cells)} cells where the table has {width} columns. Name "
            "every column. If commas may be decimal ones, put semicolons between the cells, or quote the numbers."
        )
    columns = zip_longest(header or [""] * width, *(row.cells[:width] for row in rows), fillvalue="")
    filled = [[*map(unguarded, cells)] if "'" in "".join(cells) else cells for cells in columns if any(cells)]
    own = numbered((str(cells[0]) for cells in filled), (cells[1:] for cells in filled))
    return Sheet(table.name, own, [row.line for row in rows], table.separator, gaps)


def _split_at_spaces(table: Table) -> list[Row]:
    """Its rows, split anew if numpy.savetxt or R's write.table saved it. Under one name, 1 234 is one number."""
    first, last = table.rows[table.start], table.rows[-1]
    grouped = is_word(first.text) and " " not in first.text and is_number(last.text)
    if len(last.cells) > 1 or grouped or sum(map(is_number, last.text.replace('"', "").split())) < 2:
        return table.rows
    split = ((row, part) for row in table.rows for part in split_rows([row.text], " ", table.name))
    rows = (row._replace(cells=[cell for cell in part.cells if cell not in ("", "#")]) for row, part in split)
    return [row for row in rows if row.cells]


def _find_header(table: Table, rows: list[Row], reading: Reading) -> tuple[list[str], list[Row]]:
    """The column names, which may be none, and the rows of data."""
    numbers = [tuple(n for n, cell in enumerate(row.cells) if is_number(cell)) for row in rows[:_SAMPLE_ROWS]]
    if not (counts := Counter(filter(None, reversed(numbers)))):
        return table.header, table.body()
    places = max(counts, key=lambda usual: (counts[usual], len(usual)))  # Those of the columns of numbers.
    width = median_low(len(row.cells) for row, own in zip(rows, numbers, strict=False) if own == places)
    start = next(n for n, own in enumerate(numbers) if {*own} >= {*places} and len(rows[n].cells) >= width)
    if start and table.separator == "," and _may_be_cut_at_decimal_commas(rows[start - 1], rows[start:]):
        raise BibridgeError(
            f"{table.name}, line {rows[start].line}: {rows[start].text[:40]!r} has more cells than the line above, "
            "so its commas may be decimal ones. Save the file with decimal points, and name every column."
        )
    if reading.header is not False:
        if start and _lacks_corner(rows[start - 1], rows[start:]):
            return ["", *rows[start - 1].cells], rows[start:]
        if (place := _row_of_names(rows[: start + 1], places, reading)) is not None:
            first, *others = rows[place].cells
            return [first.removeprefix("# "), *others], rows[place + 1 :]
    # Rows with gaps look like titles, but a title has no numbers, or else an empty line below it.
    while start and {*numbers[start - 1]} & {*places} and not _is_title(rows[start - 1], rows[start]):
        start -= 1
    if reading.header or (reading.header is None and _is_named_by_numbers(rows[start:], table.name)):
        return rows[start].cells, rows[start + 1 :]
    if start and not _is_title(rows[start - 1], rows[start]):
        raise BibridgeError(
            f"{table.name}, line {rows[start - 1].line} ({some_of(rows[start - 1].cells, 4)}), is neither a row "
            "of numbers nor a name for each column. Complete it, or remove it."
        )
    return [], rows[start:]


def _is_title(row: Row, below: Row) -> bool:
    return is_word(row.cells[0]) and (below.line > row.line + 1 or not any(row.cells[1:]))


def _row_of_names(rows: list[Row], places: tuple[int, ...], reading: Reading) -> int | None:
    """Among rows down to the first of data, the one that has the known names, or else the fullest of words."""
    known = [*reading.known_columns, *([key] for key in reading.id_keys if not key.isdecimal())]
    fullness = {}
    for place, row in enumerate(rows):
        if any({*map(name_key, names)} <= {*map(name_key, row.cells)} for names in known):
            return place
        above = [row.cells[n] for n in places if n < len(row.cells) and row.cells[n]]
        is_names = 2 * sum(map(is_word, above)) >= len(above) and 2 * len(above) >= len(places)
        if is_names and any(row.cells[places[-1] :]):
            fullness[place] = len(above), min(len(row.cells), len(rows[-1].cells))
    # Titles stand above an empty line. A row of units stands right below the names, and is not passed over.
    fullest = [place for place in fullness if fullness[place] == max(fullness.values())]
    apart = [below for above, below in pairwise(fullest) if rows[below].line > rows[above].line + 1]
    return max([*fullest[:1], *apart], default=None)


def _may_be_cut_at_decimal_commas(above: Row, rows: list[Row]) -> bool:
    halved = above.line == rows[0].line - 1 and len(above.cells) < len(rows[0].cells) <= 2 * len(above.cells)
    parts = (part for row in rows for part in row.text.split(","))
    return halved and is_word(above.cells[0]) and all(part.lstrip("+-").isdigit() for part in parts)


def _lacks_corner(above: Row, rows: list[Row]) -> bool:
    """R gives the column of row names no cell in the header."""
    names, first = above.cells, rows[0]
    fits = above.line == first.line - 1 and len(names) == len(first.cells) - 1
    padded_alike = bool(names[-1]) == bool(first.cells[-1])
    is_data = is_word(names[0]) and any(map(is_number, names)) and not any(map(is_word, names[1:]))
    return fits and padded_alike and all(names[:-1]) and not is_data and _starts_with_row_names(rows)


def _starts_with_row_names(rows: list[Row]) -> bool:
    leading = [row.cells[0] for row in rows]
    return rows[0].text.startswith('"') or is_numbering(leading) or all(map(is_word, leading))


def _is_named_by_numbers(rows: list[Row], name: str) -> bool:
    """Whether the first row holds years, wavelengths or the like."""
    names, below = rows[0].cells, rows[1:_SAMPLE_ROWS]
    if is_id_name(names[0]) or (below and not names[0] and _starts_with_row_names(below)):
        return True
    made_up = [str(number) for number in range(len(names))]  # pandas gives these to unnamed columns.
    fractions = any(not cell.lstrip("+-").isdigit() for row in below for cell in row.cells)
    if names == ["", *made_up[:-1]] or (names == made_up and (len(names) > 4 or fractions)):
        return True
    full = (row.cells for row in rows[:_SAMPLE_ROWS] if len(row.cells) == len(names))
    table = np.array([[parse_number(c, "," if "," in c else ".") for c in cells] for cells in full], float)
    signs = _signs_of_names(table[:, np.isfinite(table).all(0)])
    where = f"{name}, line {rows[0].line} ({some_of(names, 4)}),"
    if signs == 1:
        raise BibridgeError(f"{where} is unlike the rows below. Give --header, or --no-header if it is data.")
    if signs:
        warn(
            f"{where} was read as the names of the columns. --header confirms it. --no-header makes it data."
        )
    return signs > 0


def _signs_of_names(table: np.ndarray) -> int:
    """How many ways the first row of (rows, columns) differs from all others. One may be chance, and two are not."""
    (rows, width), names, data = table.shape, table[0], table[1:]
    if not data.size or not are_distinct(names):
        return 0

    def alone(holds: np.ndarray, least_rows: int = 4) -> bool:
        return rows >= least_rows and holds[0] and not holds[1:].any()

    with np.errstate(all="ignore"):
        steps, whole = np.diff(table), (table == table.round()).all(1)
        ordered = np.asarray((steps > 0).all(1) | (steps < 0).all(1))
        even = ordered & np.isclose(steps, steps[:, :1], atol=0).all(1)
        years = alone(whole & ordered & ((table >= 1800) & (table <= 2100)).all(1), 2)
        outside = np.maximum(data.min(0) - names, names - data.max(0)) / np.ptp(data, axis=0)
    signs = [
        years,
        years and width > 1,
        alone(whole) and (width > 1 or names[0] > 10),  # A simulation often starts from 0 or 1.
        (width >= 3 and alone(even)) or (width >= 6 and alone(ordered)),
        width >= 8 and alone(ordered),
        rows > 10 and (outside > 0.9).mean() > 0.5,
        rows > 10 and width > 1 and (outside > 5).all() and ordered[0],
    ]
    return sum(map(bool, signs))

"""CSV, TSV and Excel tables of image names and captions."""

from collections.abc import Iterator
from pathlib import Path

from bibridge.data.delimited import IsHeader, Row, Table, parse_table
from bibridge.data.sources import Skip
from bibridge.data.workbooks import read_workbook
from bibridge.modalities.picture.files import is_image_name
from bibridge.runtime.errors import some_of, warn
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Columns, Options, find_columns, require_columns
from bibridge.tasks.captions.readers.listings import ListedRow, Listing


def read_delimited(path: Path, text: str, options: Options) -> Listing:
    table = parse_table(text, str(path), _is_header(options))
    return _listing(path, "TSV table" if table.separator == "\t" else "CSV table", table, options)


def read_excel(path: Path, options: Options) -> Listing:
    sheets = read_workbook(path, is_header := _is_header(options))
    first, *others = [title for title, table in sheets.items() if is_header(table.header)] or [*sheets][:1]
    if others:
        warn(f"Reading sheet {first!r} of {path}, and not {some_of(others)}. Save each as a file of its own.")
    return _listing(path, "Excel table", sheets[first], options)


def has_further_columns(rows: list[Row], separator: str, width: int) -> bool:
    """Whether the cells past `width` are columns, rather than the pieces of a caption that lacks its quotes."""
    # Prose has a space after a comma, and tags without one do not come in equal numbers.
    if separator == "\t":
        return 2 * sum(len(row.cells) > width for row in rows) > len(rows)
    equal = len(rows) > 1 and len({len(row.cells) for row in rows}) == 1 and len(rows[0].cells) > width
    return equal and not any(row.text.rpartition(separator)[2].startswith(" ") for row in rows)


def _is_header(options: Options) -> IsHeader:
    return lambda cells: find_columns(tuple(cells), options).complete


def _listing(path: Path, format_name: str, table: Table, options: Options) -> Listing:
    names, rows = _without_padding(table.header), table.body()
    is_image = [is_image_name(cell) for cell in names]
    if is_image in ([True, False], [False, True]) and not (options.image_column or options.text_column):
        names, rows = ["image" if flag else "caption" for flag in is_image], table.rows[table.start :]
    columns = require_columns(names, options, table.name)
    width = len(table.header)
    if not table.separator or has_further_columns(rows, table.separator, width):
        if any(any(row.cells[width:]) for row in rows):
            warn(f"{table.name}: left out the cells after column {width}, which have no column name.")
        rows = [row._replace(cells=row.cells[:width]) for row in rows]
    return Listing(path, format_name, list(_rows(table, rows, names, columns, path.name)), columns.tentative)


def _rows(
    table: Table, rows: list[Row], names: list[str], columns: Columns, file: str
) -> Iterator[ListedRow | Skip]:
    for row in rows:
        cells = _without_padding(row.cells)
        if len(cells) > len(table.header):
            *leading, rest = row.text.split(table.separator, len(names) - 1)
            if (
                columns.texts != (names[-1],)
                or any('"' in cell for cell in leading)
                or rest.lstrip().startswith('"')
            ):
                detail = f"{len(cells)} cells under {len(names)} column names"
                yield Skip(f"{file} line {row.line}", reasons.MALFORMED_ROW, detail)
                continue
            cells = [*cells[: len(leading)], rest]  # A last caption, typed without quotes around its commas.
        # Reversed, so that the first of two columns with one name counts.
        values = dict(reversed(list(zip(names, cells, strict=False))))
        yield ListedRow(f"line {row.line}", *columns.values(values))


def _without_padding(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]

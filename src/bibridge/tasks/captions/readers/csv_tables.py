"""CSV and TSV tables of image names and captions."""

from collections.abc import Iterator
from pathlib import Path

from bibridge.data.delimited import Row, Table, parse_table
from bibridge.data.sources import Skip
from bibridge.modalities.image.files import is_image_name
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Columns, Options, find_columns, require_columns
from bibridge.tasks.captions.readers.listings import ListedRow, Listing


def read_delimited(path: Path, text: str, options: Options) -> Listing:
    table = parse_table(text, str(path), lambda cells: find_columns(tuple(cells), options).complete)
    names = _without_padding(table.header.cells)
    is_image = [is_image_name(cell) for cell in names]
    has_header = is_image not in ([True, False], [False, True]) or bool(
        options.image_column or options.text_column
    )
    if not has_header:
        names = ["image" if flag else "caption" for flag in is_image]
    columns = require_columns(names, options, str(path))
    rows = _rows(table, table.rows(with_header=not has_header), names, columns, path.name)
    return Listing(path, "TSV table" if table.separator == "\t" else "CSV table", list(rows))


def _rows(
    table: Table, rows: Iterator[Row], names: list[str], columns: Columns, file: str
) -> Iterator[ListedRow | Skip]:
    for row in rows:
        cells = _without_padding(row.cells)
        if len(cells) > len(table.header.cells):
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
    return cells[: max(index for index, cell in enumerate(cells) if cell) + 1]

"""CSV, TSV and Excel tables."""

from collections.abc import Iterator
from pathlib import Path

from bibridge.data import delimited
from bibridge.data.sources import Skip, Split
from bibridge.data.split_names import split_of_folders
from bibridge.data.workbooks import WORKBOOK_SUFFIXES, read_workbook
from bibridge.layouts import skips
from bibridge.layouts.columns import named_columns
from bibridge.layouts.layout import Layout, Row
from bibridge.layouts.sides import Sides
from bibridge.runtime.errors import some_of, warn


class DelimitedText(Layout):
    format, suffixes, is_text, order = "CSV table", (".csv", ".tsv", ".txt", ".tab", ""), True, 100

    @classmethod
    def recognises(cls, path: Path, start: bytes, sides: Sides) -> bool:
        return True

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        table = delimited.parse_table(self.sides.decoder.read(path), str(path), _is_header(self.sides))
        self.format = "TSV table" if table.separator == "\t" else "CSV table"
        return _rows(table, self.sides)


class Workbook(Layout):
    format, suffixes = "Excel table", WORKBOOK_SUFFIXES

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        """Of the first sheet that lists pairs, or of all that are named for splits."""
        sheets = read_workbook(path, is_header := _is_header(self.sides))
        listing = {
            title: split_of_folders(f"{title}/")
            for title, table in sheets.items()
            if is_header(table.header)
            or (not self.sides.inline and any(map(self.sides.files.is_file, table.rows[-1].cells)))
        }
        read = [title for title, split in listing.items() if split] if len(listing) > 1 else []
        if others := [title for title in listing if title not in (read or [*listing][:1])]:
            warn(f"Not reading the sheets {some_of(others)} of {path}. Save each as a file of its own.")
        for title in read or [*(listing or sheets)][:1]:
            yield from _rows(sheets[title], self.sides, listing[title] if read else None)


def has_further_columns(rows: list[delimited.Row], separator: str, width: int) -> bool:
    """Whether the cells past `width` are columns, rather than the pieces of a text that lacks its quotes."""
    # Prose has a space after a comma, and tags without one do not come in equal numbers.
    if separator == "\t":
        return 2 * sum(len(row.cells) > width for row in rows) > len(rows)
    equal = len(rows) > 1 and len({len(row.cells) for row in rows}) == 1 and len(rows[0].cells) > width
    return equal and not any(row.text.rpartition(separator)[2].startswith(" ") for row in rows)


def _is_header(sides: Sides) -> delimited.IsHeader:
    return lambda cells: named_columns(tuple(cells), sides).complete


def _rows(table: delimited.Table, sides: Sides, split: Split | None = None) -> Iterator[Row | Skip]:
    header, rows = table.header, table.body()
    names = header[: max(place for place, name in enumerate(header) if name) + 1]
    is_file, width = list(map(sides.files.is_file, names)), len(header)
    if any(is_file) and not _is_header(sides)(names):  # It has no column names.
        names, rows = [str(number + 1) for number in range(len(names))], table.rows[table.start :]
        is_flagged = sides.first.column or sides.second.column
        if sides.inline and sorted(is_file) == [False, True] and not is_flagged:
            names = [sides.both[not flag].name for flag in is_file]
    if not table.separator or has_further_columns(rows, table.separator, width):
        if any(any(row.cells[width:]) for row in rows):
            warn(f"{table.name}: left out the cells after column {width}, which have no column name.")
        rows = [row._replace(cells=row.cells[:width]) for row in rows]
    ends_in_text = sides.inline and named_columns(tuple(names), sides).second == tuple(names[-1:])
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        places.setdefault(name, place)  # The first of two columns with one name counts.
    for line, cells, text in rows:
        if any(cells[width:]):
            *leading, rest = text.split(table.separator, len(names) - 1)
            if not ends_in_text or any('"' in cell for cell in leading) or rest.lstrip().startswith('"'):
                detail = f"{len(cells)} cells under {len(names)} column names"
                yield Skip(f"line {line}", skips.MALFORMED_ROW, detail)
                continue
            cells = [*cells[: len(leading)], rest]  # A last text, typed without quotes around its commas.
        cells = cells + [""] * (len(names) - len(cells))
        yield Row(f"line {line}", {name: cells[place] for name, place in places.items()}, split)

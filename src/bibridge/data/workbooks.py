"""Excel workbooks, as the tables that their sheets would give as CSV."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bibridge.data.delimited import IsHeader, Row, StoredNumber, Table
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.limits import Limit, require_within

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
# A workbook spells a control code as _xHHHH_ (ECMA-376, ST_Xstring). openpyxl drops the guard that tells those
# from the same letters typed, so codes of digits alone stay as they are: they occur in tile_x0001_y0002.png.
_ESCAPED = re.compile(r"_x(00[01][A-F]|005F)_", re.IGNORECASE)


def read_workbook(path: Path, is_header: IsHeader | None = None) -> dict[str, Table]:
    """The visible sheets that are not empty, by title. A formula gives the value that was saved with it."""
    import openpyxl  # It takes a while, and most runs never need it.

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and charts.
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            require_within(Limit.TABLE_BYTES, f"The unpacked size of {path}", size, "Save it as Parquet.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheets = {s.title: list(_rows(s)) for s in book.worksheets if s.sheet_state == "visible"}
    except (BibridgeError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook raises nearly every type.
        raise BibridgeError(
            f"Cannot read {path} as an Excel workbook: {first_line(error)}. Save it as CSV, or again as .xlsx."
        ) from error
    if not (sheets := {title: rows for title, rows in sheets.items() if rows}):
        raise BibridgeError(f"{path} is empty. It should have a row of column names, then the data.")
    return {
        title: Table.of(f"sheet {title!r} of {path}", "", _padded(rows), is_header)
        for title, rows in sheets.items()
    }


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        require_within(Limit.WORKSHEET_ROWS, f"A row number in sheet {sheet.title!r}", line, "Save it again.")
        cells = [*map(_cell, values)]
        if filled := [place for place, cell in enumerate(cells) if cell]:
            yield Row(line, cells[: filled[-1] + 1], "")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return StoredNumber(value)
    if isinstance(value, str):
        text = _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value)
        return re.sub(r"\r\n?", "\n", text).strip()
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def _padded(rows: list[Row]) -> Iterator[Row]:
    """To the width of the first rows, since one far cell must not widen them all."""
    width = max(len(row.cells) for row in rows[:100])
    return (row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in rows)

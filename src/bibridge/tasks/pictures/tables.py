"""Pairs in two columns of a table, whose cells hold pictures or their paths."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import Table, lines_of, parse_table
from bibridge.data.folders import list_files
from bibridge.data.sources import Skip
from bibridge.data.split_names import UnknownSplit, parse_split, split_of_data_file
from bibridge.data.workbooks import WORKBOOK_SUFFIXES, read_workbook
from bibridge.modalities.picture.arrays import from_array, is_array
from bibridge.modalities.picture.files import MISSING_FILE, UnreadableImage, is_image_name, open_as_stored
from bibridge.modalities.table.ids import name_key
from bibridge.runtime.errors import BibridgeError, did_you_mean, first_line, refusal, some_of, warn
from bibridge.runtime.limits import parse_nested
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options, find_columns
from bibridge.tasks.captions.readers.fingerprints import fingerprint
from bibridge.tasks.captions.readers.locate import ImageLocator
from bibridge.tasks.pictures.entries import NO_PICTURE, Entry, PicturePairs, Pictures

_PARQUET, _JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson")
_SUFFIXES = (*_PARQUET, *_JSON_LINES, *WORKBOOK_SUFFIXES, ".csv", ".tsv")
ROWS_TO_TELL = 8
_ROWS_PER_READ = 16

Row = Mapping[str, Any]


def tables_at(path: Path) -> list[Path]:
    """The file itself, or the Parquet files of a folder."""
    if path.is_dir():
        return [path / name for name in list_files(path) if name.lower().endswith(_PARQUET)]
    return [path] if path.suffix.lower() in _SUFFIXES and path.is_file() else []


def first_rows(path: Path, decoder: Decoder) -> list[Row]:
    return [row for _, row in islice(_rows(path, decoder), ROWS_TO_TELL)]


def picture_columns(rows: Sequence[Row]) -> list[str]:
    """Those that hold pictures, judging by a few rows. Bytes are preferred to names, which may only label them."""
    names = dict.fromkeys(name for row in rows for name in row)
    held = [name for name in names if any(is_picture(row.get(name), by_name=False) for row in rows)]
    return (
        held if len(held) > 1 else [name for name in names if any(is_picture(row.get(name)) for row in rows)]
    )


def is_picture(cell: Any, by_name: bool = True) -> bool:
    cell = _content(cell)
    if isinstance(cell, bytes):
        return refusal(partial(open_as_stored, cell)) is None
    if isinstance(cell, str | Path):
        return by_name and is_image_name(str(cell))
    return isinstance(cell, Image.Image) or (is_array(cell) and cell.ndim in (2, 3))


def choose_columns(rows: Sequence[Row], named: tuple[str | None, str | None], where: str) -> tuple[str, str]:
    """Those that the user `named`. One that they did not is the first picture column that is left."""
    if not rows:
        raise BibridgeError(f"{where} has no rows.")
    names = [str(name) for name in dict.fromkeys(name for row in rows for name in row)]
    spelled = {name_key(name): name for name in reversed(names)}
    first, second = (
        name if name in (None, *names) else spelled.get(name_key(name or ""), name) for name in named
    )
    for name in filter(None, named := (first, second)):
        if name not in names:
            raise BibridgeError(f"{where} has no column {name!r}. {did_you_mean(name, names)}")
    left = [name for name in picture_columns(rows) if name not in named]
    if not all(named) and len(left) != named.count(None):
        raise BibridgeError(
            f"Name two columns of pictures in {where} with --source and --target. It has: {', '.join(names[:30])}."
        )
    source, target = (name or left.pop(0) for name in named)
    if source == target:
        raise BibridgeError(f"The source and the target are both the column {source!r}. Name two.")
    return source, target


def open_tables(
    path: Path, tables: Sequence[Path], named: tuple[str | None, str | None], decoder: Decoder
) -> PicturePairs:
    rows = first_rows(tables[0], decoder)
    columns = choose_columns(rows, named, str(tables[0]))
    split_column = find_columns(tuple(rows[0]), Options()).split
    listed = [column for column in columns if any(isinstance(_content(row.get(column)), str) for row in rows)]
    files = {table: _locate(table, decoder, listed) for table in tables}

    def read() -> Iterator[Entry | Skip]:
        for table in tables:
            name = table.relative_to(path).as_posix() if path.is_dir() else table.name
            for place, row in _rows(table, decoder, [*columns, *filter(None, [split_column])]):
                cells = [_content(row.get(column)) for column in columns]
                paths = [cell for cell in cells if isinstance(cell, str) and cell]
                item = f"{name} {place}" + (f" ({', '.join(paths)})" if paths else "")
                cells = [files[table].get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
                try:
                    split = parse_split(row.get(split_column or "")) or split_of_data_file(name)
                    yield Entry(item, split, partial(open_cells, cells, columns))
                except UnknownSplit as error:
                    yield Skip(item, reasons.UNKNOWN_SPLIT, str(error))

    found = [file for own in files.values() for file in own.values()]
    kind = "Parquet" if tables[0].suffix.lower() in _PARQUET else "table of paths"
    return PicturePairs(str(path), kind, columns, read, partial(fingerprint, columns, [*tables, *found]))


def open_cells(
    cells: Sequence[Any], sides: Sequence[str], signed: Sequence[bool] = (False, False)
) -> Pictures:
    first, second = map(_open_cell, cells, sides, signed)
    return first, second


def _open_cell(cell: Any, side: str, signed: bool) -> Image.Image:
    cell = _content(cell)
    if is_array(cell):
        return from_array(cell, signed)
    if not isinstance(cell, Image.Image | bytes | str | Path) or cell in (b"", ""):
        raise UnreadableImage(
            NO_PICTURE, "the cell is empty" if not cell else f"it is {type(cell).__name__}", side
        )
    if isinstance(cell, str) and "\0" in cell:
        raise UnreadableImage(MISSING_FILE, name=side)
    return open_as_stored(cell)


def _content(cell: Any) -> Any:
    """Hugging Face's image type is a mapping."""
    return (cell.get("bytes") or cell.get("path")) if isinstance(cell, Mapping) else cell


def _locate(table: Path, decoder: Decoder, columns: Sequence[str]) -> dict[str, Path]:
    """The file that each name means. One that is not found is named as if it lay beside the table."""
    cells = (
        _content(row.get(column))
        for _, row in (_rows(table, decoder, columns) if columns else ())
        for column in columns
    )
    locator = ImageLocator(table.parent, None, look_around=True)
    found = locator.find_all(cell for cell in cells if isinstance(cell, str) and cell)
    return {
        name: Path(path) if isinstance(path, str) else table.parent / name for name, path in found.items()
    }


def _rows(path: Path, decoder: Decoder, columns: Sequence[str] | None = None) -> Iterator[tuple[str, Row]]:
    """Each with where it is. Parquet is read a little at a time."""
    if path.suffix.lower() in _PARQUET:
        yield from _parquet_rows(path, columns)
    elif path.suffix.lower() in _JSON_LINES:
        for number, line in enumerate(lines_of(decoder.read(path)), start=1):
            try:
                row = parse_nested(json.loads, line, path) if line.strip() else None
            except json.JSONDecodeError as error:
                raise BibridgeError(f"Line {number:,} of {path} is not JSON ({error.msg}).") from None
            if row is not None:
                yield f"line {number}", row if isinstance(row, Mapping) else {}
    else:
        table = (
            _first_sheet(path)
            if path.suffix.lower() in WORKBOOK_SUFFIXES
            else parse_table(decoder.read(path), str(path))
        )
        has_header = not any(map(is_image_name, table.header))
        names = table.header if has_header else [str(n + 1) for n in range(len(table.header))]
        for each in table.body() if has_header else table.rows[table.start :]:
            yield f"line {each.line}", dict(zip(names, each.cells, strict=False))


def _first_sheet(path: Path) -> Table:
    """Of those that name pictures."""
    sheets = read_workbook(path)
    listing = [title for title, sheet in sheets.items() if any(map(is_image_name, sheet.rows[-1].cells))]
    first, *others = listing or [*sheets][:1]
    if others:
        warn(f"Reading sheet {first!r} of {path}, and not {some_of(others)}. Save each as a file of its own.")
    return sheets[first]


def _parquet_rows(path: Path, columns: Sequence[str] | None) -> Iterator[tuple[str, Row]]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            present = columns and [name for name in columns if name in file.schema_arrow.names]
            batches = file.iter_batches(_ROWS_PER_READ, columns=present, use_threads=False)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                yield f"row {number}", row
    except (pa.ArrowException, OSError) as error:
        raise BibridgeError(
            f"{path} is cut off or damaged ({first_line(error)}). Copy or download it again."
        ) from error

"""Parquet files: shards where they hold the items' bytes, and tables where they only name them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bibridge.data.sources import Skip
from bibridge.layouts import skips
from bibridge.layouts.columns import Columns, named_columns
from bibridge.layouts.layout import Layout, Row
from bibridge.layouts.sides import Sides
from bibridge.runtime.errors import BibridgeError, first_line

_BATCH_BYTES = 8 << 20
_READ_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


class ParquetShards(Layout):
    format, suffixes, streamed = "Parquet", (".parquet", ".pq"), True
    _columns: Columns | None = None

    @classmethod
    def recognises(cls, path: Path, start: bytes, sides: Sides) -> bool:
        """A damaged file counts, so that it is reported among its fellows."""
        if not (start.startswith(b"PAR1") or (not start and path.suffix.lower() in cls.suffixes)):
            return False
        try:
            with pq.ParquetFile(path) as file:
                names = tuple(file.schema_arrow.names)
                binary = tuple(
                    each.name for each in file.schema_arrow if _holds_bytes(file, each.name, each.type)
                )
        except _READ_ERRORS:
            return True
        among_all, among_binary = named_columns(names, sides), named_columns(binary, sides)
        if not sides.inline:
            return bool(among_binary.first or among_binary.second or (binary and not among_all.complete))
        return bool(among_binary.first or (not among_all.first and set(binary) - set(among_binary.second)))

    def shard_columns(self) -> Columns | None:
        self.paths = sorted(self.paths)
        self._columns = super().shard_columns()
        return self._columns

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        number = 0
        try:
            for number, row in enumerate(_read(path, self.sides, self._columns), start=1):
                yield Row(f"row {number}", row)
        except _READ_ERRORS as error:
            yield Skip("", skips.DAMAGED_PARQUET, f"after {number:,} rows: {first_line(error)}")

    def encoded_texts(self) -> Iterator[bytes]:
        rows = (row.fields for path in self.paths for row in self.rows(path) if isinstance(row, Row))
        cells = (row[name] for row in rows for name in named_columns(tuple(row), self.sides).second)
        return (cell for cell in cells if isinstance(cell, bytes))

    def facts(self) -> list[Any]:
        return [side.column for side in self.sides.both]


class ParquetTable(Layout):
    format, suffixes, order = "Parquet table", (*ParquetShards.suffixes, ""), 1

    @classmethod
    def recognises(cls, path: Path, start: bytes, sides: Sides) -> bool:
        return start.startswith(b"PAR1")

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        try:
            yield from (
                Row(f"row {number}", row) for number, row in enumerate(_read(path, self.sides), start=1)
            )
        except _READ_ERRORS as error:
            raise BibridgeError(
                f"{path} is cut off or damaged ({first_line(error)}). Copy or download it again."
            ) from error


def _read(path: Path, sides: Sides, chosen: Columns | None = None) -> Iterator[dict[str, Any]]:
    # By default a whole row group is read at once, and a file may be a single group.
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        names = file.schema_arrow.names
        own = named_columns(tuple(names), sides)
        if chosen or (own.complete and not any("binary" in str(each.type) for each in file.schema_arrow)):
            wanted = {
                name for each in (own, chosen or own) for name in (each.first, *each.second, each.split)
            }
            names = [name for name in names if name in wanted]
        for index in range(file.metadata.num_row_groups):
            group = file.metadata.row_group(index)
            size = max(1, min(256, _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)))
            for batch in file.iter_batches(size, row_groups=[index], columns=names, use_threads=False):
                yield from batch.to_pylist()


def _holds_bytes(file: pq.ParquetFile, column: str, kind: pa.DataType) -> bool:
    """Hugging Face's type for files is a struct, which may hold their paths alone."""
    if pa.types.is_dictionary(kind):
        return _holds_bytes(file, column, kind.value_type)
    if not pa.types.is_struct(kind):
        return "binary" in str(kind).partition("<")[0]
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    return any(
        chunk.statistics is None or chunk.statistics.null_count != group.num_rows
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
        if chunk.path_in_schema == f"{column}.bytes"
    )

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
                binary = tuple(column.name for column in file.schema_arrow if _holds_bytes(file, column))
        except _READ_ERRORS:
            return True
        among_all, among_binary = named_columns(names, sides), named_columns(binary, sides)
        if not sides.inline:
            return bool(among_binary.first or among_binary.second or (binary and not among_all.complete))
        return bool(among_binary.first or (not among_all.first and set(binary) - set(among_binary.second)))

    def shard_columns(self) -> Columns:
        self.paths = sorted(self.paths)
        self._columns = super().shard_columns()
        return self._columns

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        return _rows(path, self.sides, self._columns)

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
        for row in _rows(path, self.sides):
            if isinstance(row, Skip):
                raise BibridgeError(
                    f"{path} is cut off or damaged ({row.detail}). Copy or download it again."
                )
            yield row


def _rows(path: Path, sides: Sides, chosen: Columns | None = None) -> Iterator[Row | Skip]:
    number = 0
    try:
        # By default a whole row group is read at once, and a file may be a single group.
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            own = named_columns(tuple(names), sides)
            if chosen or (own.complete and "binary" not in str(file.schema_arrow.types)):
                wanted = {name for c in (own, chosen or own) for name in (c.first, *c.second, c.split)}
                names = [name for name in names if name in wanted] or names
            for index, group in enumerate(_row_groups(file)):
                size = max(1, min(256, _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)))
                for batch in file.iter_batches(size, row_groups=[index], columns=names, use_threads=False):
                    for fields in batch.to_pylist():
                        yield Row(f"row {(number := number + 1)}", fields)
    except _READ_ERRORS as error:
        yield Skip("", skips.DAMAGED_PARQUET, f"after {number:,} rows: {first_line(error)}")


def _row_groups(file: pq.ParquetFile) -> Iterator[pq.RowGroupMetaData]:
    return map(file.metadata.row_group, range(file.metadata.num_row_groups))


def _holds_bytes(file: pq.ParquetFile, column: pa.Field) -> bool:
    """Hugging Face's type for files is a struct, which may hold their paths alone."""
    if not pa.types.is_struct(kind := column.type):
        return "binary" in str(kind.value_type if pa.types.is_dictionary(kind) else kind).partition("<")[0]
    return any(
        chunk.statistics is None or chunk.statistics.null_count != group.num_rows
        for group in _row_groups(file)
        for chunk in map(group.column, range(group.num_columns))
        if chunk.path_in_schema == f"{column.name}.bytes"
    )

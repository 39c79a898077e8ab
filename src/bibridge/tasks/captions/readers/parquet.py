"""Parquet files: those that hold the images are streamed, and those that name them are listings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bibridge.data.sources import PairSource, Part, Skip, Split
from bibridge.data.split_names import UnknownSplit, most_held_out, parse_split, split_of_data_file
from bibridge.modalities.picture.files import open_image
from bibridge.runtime.errors import BibridgeError, first_line, warn
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Columns, Options, find_columns, require_columns
from bibridge.tasks.captions.readers.fingerprints import content_key, fingerprint
from bibridge.tasks.captions.readers.listings import ListedRow, Listing
from bibridge.tasks.captions.readers.records import Record, check_row, merge, printable

MERGE_IMAGES = 10_000
MERGE_BYTES = 64 << 20
HELD_OUT_BYTES = 2 << 30
HELD_OUT_IMAGES = 100_000
_BATCH_BYTES = 8 << 20
_READ_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


def holds_images(path: Path, options: Options) -> bool:
    """Whether the file has image bytes in it, rather than names or links."""
    with _open(path) as file:
        return _image_column(file, options) is not None


def read_parquet_listing(path: Path, options: Options) -> Listing:
    with _open(path) as file:
        columns = require_columns(file.schema_arrow.names, options, str(path))
        try:
            rows = [ListedRow(f"row {number}", *columns.values(row)) for number, row in _rows(file, columns)]
        except _READ_ERRORS as error:
            raise _damaged(path, error) from error
    return Listing(path, "Parquet table", rows, columns.tentative)


def open_parquet(name: str, root: Path, paths: Sequence[Path], options: Options) -> PairSource:
    for path in paths:  # Wrong columns are refused now, by the first file that opens.
        with suppress(*_READ_ERRORS), pq.ParquetFile(path) as file:
            _columns(file, options, path, require=True)
            break
    shards = _Shards({printable(path.relative_to(root).as_posix()): path for path in paths}, options)
    facts = [options.image_column, options.text_column, *map(split_of_data_file, shards.paths)]
    facts += filter(None, [options.decoder.encoding])
    parts = [Part(shard, partial(shards.read, shard)) for shard in shards.paths]
    return PairSource(name, "Parquet", parts, partial(fingerprint, facts, paths))


class _Shards:
    def __init__(self, paths: dict[str, Path], options: Options) -> None:
        self.paths = paths
        self._options = options

    def read(self, shard: str) -> Iterator[Entry | Skip]:
        return merge(self._with_held_out(self._records(shard)), MERGE_IMAGES, MERGE_BYTES)

    def _with_held_out(self, records: Iterator[Record | Skip]) -> Iterator[Record | Skip]:
        for record in records:
            if isinstance(record, Record) and (split := self._held_out.get(record.identity)):
                record.split = most_held_out([record.split, split])
            yield record

    @cached_property
    def _held_out(self) -> dict[object, Split | None]:
        """The held-out images, so that a copy far away in a training file is held out too."""
        held_out: dict[object, Split | None] = {}
        bytes_read = 0
        for shard in filter(self._has_held_out_rows, self.paths):
            for record in self._records(shard):
                if isinstance(record, Record):
                    bytes_read += record.held_bytes
                    if record.split in ("validation", "test"):
                        held_out[record.identity] = most_held_out(
                            [held_out.get(record.identity), record.split]
                        )
                    if bytes_read > HELD_OUT_BYTES or len(held_out) >= HELD_OUT_IMAGES:
                        warn(
                            f"Only the first {len(held_out):,} held-out images are looked for "
                            "among the training rows."
                        )
                        return held_out
        return held_out

    def _has_held_out_rows(self, shard: str) -> bool:
        if split_of_data_file(shard) in ("validation", "test"):
            return True
        with suppress(*_READ_ERRORS), pq.ParquetFile(self.paths[shard]) as file:
            if column := find_columns(tuple(file.schema_arrow.names), self._options).split:
                for batch in file.iter_batches(columns=[column], use_threads=False):
                    for value in batch.column(0).unique().to_pylist():
                        with suppress(UnknownSplit):
                            if parse_split(value) in ("validation", "test"):
                                return True
        return False

    def _records(self, shard: str) -> Iterator[Record | Skip]:
        path, default_split, number = self.paths[shard], split_of_data_file(shard), 0
        try:
            with _stream(path) as file:
                columns = _columns(file, self._options, path)
                for number, row in _rows(file, columns):
                    image, captions, split = columns.values(row)
                    content, name = (
                        (image.get("bytes"), image.get("path"))
                        if isinstance(image, Mapping)
                        else (image, None)
                    )
                    item = f"{shard} row {number}" + (f" ({name})" if name else "")
                    captions, split, skips = check_row(
                        item, captions, split, default_split, self._options.decoder
                    )
                    yield from skips
                    if isinstance(content, bytes) and content:
                        load = partial(open_image, content)
                        yield Record(item, (name, content_key(content)), load, captions, split, len(content))
                    else:
                        yield from [Skip(item, reasons.NO_IMAGE, str(row.get("error_message") or ""))] * len(
                            captions
                        )
        except _READ_ERRORS as error:
            yield Skip(shard, reasons.DAMAGED_PARQUET, f"after {number:,} rows: {first_line(error)}")


def _stream(path: Path) -> pq.ParquetFile:
    # By default a whole row group is read at once, and a file may be a single group.
    return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


def _open(path: Path) -> pq.ParquetFile:
    try:
        return _stream(path)
    except _READ_ERRORS as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> BibridgeError:
    return BibridgeError(f"{path} is cut off or damaged ({first_line(error)}). Copy or download it again.")


def _image_column(file: pq.ParquetFile, options: Options) -> str | None:
    """The column of image bytes: the one with a usual name, or else the only one that there is."""
    schema = file.schema_arrow
    binary = tuple(field.name for field in schema if _is_binary(field.type) and _has_bytes(file, field.name))
    if named := find_columns(binary, options).image:
        return named
    if options.image_column or find_columns(tuple(schema.names), options).image:
        return None
    others = [name for name in binary if name not in find_columns(binary, options).texts]
    return others[0] if len(others) == 1 else None


def _is_binary(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0 and _is_binary(kind.field("bytes").type)
    if pa.types.is_dictionary(kind):
        return _is_binary(kind.value_type)
    return "binary" in str(kind).partition("<")[0]


def _has_bytes(file: pq.ParquetFile, column: str) -> bool:
    """False for Hugging Face's image type when it holds paths alone."""
    if not file.metadata.num_row_groups:
        return True
    for index in range(file.metadata.num_row_groups):
        group = file.metadata.row_group(index)
        chunks = (group.column(place) for place in range(group.num_columns))
        chunk = next((chunk for chunk in chunks if chunk.path_in_schema == f"{column}.bytes"), None)
        if chunk is None or chunk.statistics is None or chunk.statistics.null_count != group.num_rows:
            return True
    return False


def _columns(file: pq.ParquetFile, options: Options, path: Path, *, require: bool = False) -> Columns:
    options = replace(options, image_column=_image_column(file, options) or options.image_column)
    columns = find_columns(tuple(file.schema_arrow.names), options)
    return (
        require_columns(file.schema_arrow.names, options, str(path))
        if require or not columns.complete
        else columns
    )


def _rows(file: pq.ParquetFile, columns: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
    # img2dataset says in error_message why a row has no image.
    wanted = {columns.image, *columns.texts, columns.split, "error_message"}
    names = [name for name in file.schema_arrow.names if name in wanted]
    number = 0
    for index in range(file.metadata.num_row_groups):
        group = file.metadata.row_group(index)
        size = max(1, min(256, _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)))
        for batch in file.iter_batches(size, row_groups=[index], columns=names, use_threads=False):
            for row in batch.to_pylist():
                number += 1
                yield number, row

"""Typed columns as a `Sheet`: DataFrames, Parquet files and arrays that are not plain numbers."""

from collections.abc import Iterator
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bibridge.data.delimited import StoredNumber
from bibridge.modalities.table.sheet import Sheet, as_texts
from bibridge.runtime.errors import BibridgeError, first_line


def is_frame(data: Any) -> bool:
    """Whether this is a pandas DataFrame or Series, without importing pandas."""
    return hasattr(data, "iloc") and hasattr(data, "index")


def frame_sheet(frame: Any, name: str) -> Sheet:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    unnamed = list(frame.columns) == list(range(frame.shape[1]))
    return Sheet(
        name,
        None if unnamed else as_texts(frame.columns),
        [_cells(_series_values(series)) for _, series in frame.items()],
        index=as_texts(frame.index),
        index_name=None if frame.index.name is None else str(frame.index.name),
    )


def _series_values(series: Any) -> np.ndarray:
    values = series.to_numpy()
    return values if values.dtype.kind in "biuf" else series.to_numpy(dtype=object, na_value=None)


def array_sheet(array: np.ndarray, name: str) -> Sheet:
    """A structured array, or one of text or Python objects."""
    if array.dtype.names:
        fields = [column for field in array.dtype.names for column in _spread(field, array[field])]
        return Sheet(name, [header for header, _ in fields], [_cells(values) for _, values in fields])
    if array.ndim not in (1, 2):
        raise BibridgeError(f"{name} has the shape {array.shape}. Give a table of rows and columns.")
    return Sheet(name, None, [_cells(column) for column in np.atleast_2d(array.T)])


def read_parquet(path: Path) -> Sheet:
    try:
        table = pq.read_table(path)
    except (OSError, pa.ArrowException) as error:
        raise BibridgeError(f"Cannot read {path} as Parquet: {first_line(error)}") from error
    return arrow_sheet(table, str(path))


def arrow_sheet(table: pa.Table, name: str) -> Sheet:
    # pandas stores its index as a column, or describes it if it is a range.
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = None
    columns: list[tuple[str, np.ndarray]] = []
    if indexes and isinstance(span := indexes[0], dict):
        index = as_texts(range(span["start"], span["stop"], span["step"]))
    for header, column in zip(table.column_names, table.columns, strict=True):
        if header in indexes:
            index = index or as_texts(column.to_pylist())
        else:
            columns += _spread(header, _arrow_values(column, f"{name}, column {header!r}"))
    headers = [header for header, _ in columns]
    unnamed = headers == as_texts(range(len(headers)))
    whole_index = index if index and len(index) == len(table) else None
    index_name = next((str(each) for each in indexes if str(each)[:1] not in "{_"), None)
    cells = [_cells(values) for _, values in columns]
    return Sheet(name, None if unnamed else headers, cells, whole_index, index_name=index_name)


def _arrow_values(column: pa.ChunkedArray, place: str) -> np.ndarray:
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        return column.to_numpy()
    cells = column.to_pylist()
    if any(isinstance(cell, list) for cell in cells):
        for row, cell in enumerate(cells):
            if cell is None or len(cell) != len(cells[0]):
                raise BibridgeError(f"{place}, row {row + 1}: every row needs a list of the same length.")
        if np.asarray(cells[0]).dtype.kind in "biuf":
            return np.array(cells, np.float64)
    return np.array(cells, object)


def _spread(header: str, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A column of vectors as one column for each of their places."""
    if values.ndim == 1:
        yield header, values
    else:
        yield from ((f"{header}_{n}", column) for n, column in enumerate(values.reshape(len(values), -1).T))


def _cells(values: np.ndarray) -> np.ndarray | list[str]:
    if values.dtype.kind in "biuf":
        return values
    texts = zip(values, as_texts(values), strict=True)
    return [StoredNumber(text) if isinstance(value, Number) else text for value, text in texts]

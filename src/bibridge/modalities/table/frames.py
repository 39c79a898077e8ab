"""Typed columns as a `Sheet`: DataFrames, Parquet files and arrays that are not plain numbers."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bibridge.data.delimited import StoredNumber
from bibridge.modalities.table.ids import Cells, as_texts
from bibridge.modalities.table.sheet import Column, Sheet, numbered
from bibridge.runtime.errors import BibridgeError, first_line

Named = Iterable[tuple[Any, np.ndarray]]


def is_frame(data: Any) -> bool:
    """Whether this is a pandas DataFrame or Series, without importing pandas."""
    return hasattr(data, "iloc") and hasattr(data, "index")


def frame_sheet(frame: Any, name: str) -> Sheet:
    def values(series: Any) -> np.ndarray:
        plain = series.to_numpy()
        return plain if plain.dtype.kind in "biuf" else series.to_numpy(dtype=object, na_value=None)

    frame = frame.to_frame() if frame.ndim == 1 else frame
    index = [(level, values(frame.index.get_level_values(n))) for n, level in enumerate(frame.index.names)]
    return _sheet(name, [(header, values(series)) for header, series in frame.items()], index)


def array_sheet(array: np.ndarray, name: str) -> Sheet:
    """A structured array, or one of text or Python objects."""
    if array.dtype.names:
        return _sheet(name, [(field, array[field]) for field in array.dtype.names])
    if array.ndim not in (1, 2):
        raise BibridgeError(f"{name} has the shape {array.shape}. Give a table of rows and columns.")
    return _sheet(name, enumerate(np.atleast_2d(array.T)))


def read_parquet(path: Path) -> Sheet:
    try:
        return arrow_sheet(pq.read_table(path), str(path))
    except (OSError, pa.ArrowException) as error:
        raise BibridgeError(f"Cannot read {path} as Parquet: {first_line(error)}") from error


def arrow_sheet(table: pa.Table, name: str) -> Sheet:
    # pandas stores its index as columns, or describes it if it is a range.
    levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
    ranges = (each for each in levels if isinstance(each, dict))
    index = [(each["name"], np.arange(each["start"], each["stop"], each["step"])) for each in ranges]
    index = [(level, numbers) for level, numbers in index if len(numbers) == len(table)]
    columns = []
    for header, column in zip(table.column_names, table.columns, strict=True):
        is_plain = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        values = column.to_numpy() if is_plain else np.fromiter(column.to_pylist(), object)
        if header in levels:
            index.append((None if header.startswith("__index_level_") else header, values))
        else:
            columns.append((header, values))
    return _sheet(name, columns, index)


def _sheet(name: str, columns: Named, index: Named = ()) -> Sheet:
    spread = [part for header, values in columns for part in _spread(header, values, name)]
    headers = as_texts([header for header, _ in spread])
    unnamed = headers == as_texts(range(len(headers)))
    own = numbered(repeat("") if unnamed else headers, (_cells(values) for _, values in spread))
    return Sheet(name, [*(Column(as_texts([level])[0], _cells(values)) for level, values in index), *own])


def _spread(header: Any, values: np.ndarray, name: str) -> Iterator[tuple[Any, np.ndarray]]:
    """A column of vectors as one column for each of their places."""
    first = np.asarray(values[0] if values.dtype == object and len(values) else None)
    if first.ndim and first.dtype.kind in "biuf":
        try:
            values = np.array(values.tolist(), np.float64)
        except (TypeError, ValueError) as error:
            raise BibridgeError(f"{name}, column {header!r}: its lists differ in length.") from error
    if values.ndim == 1:
        yield header, values
    else:
        yield from ((f"{header}_{n}", column) for n, column in enumerate(values.reshape(len(values), -1).T))


def _cells(values: np.ndarray) -> Cells:
    if values.dtype.kind in "biuf":
        return values
    texts = zip(values, as_texts(values), strict=True)
    return [StoredNumber(text) if isinstance(value, Number) else text for value, text in texts]

"""Numbers such as -9999, which stand where nothing was measured and which a file has no way to declare."""

import numpy as np
from scipy import sparse

from bibridge.data.matrices import Matrix, dense
from bibridge.modalities.table.numeric_table import NumericTable, column_place, row_place
from bibridge.runtime.errors import BibridgeError

_NINES = [(10**digits - 1) / 10**decimals for decimals in range(4) for digits in range(decimals + 2, 11)]
# Nines with any point, their neighbours in surveys, that of well logs, and the ends of the integer types.
_CODES = np.array(
    [*_NINES, 7777, 8888, 9998, 999.25, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31], np.float32
)
_LEAST_CODE = 99


def find_codes(values: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, column and value of each number that is often used as a fill value."""
    if isinstance(values, np.ndarray):
        rows, columns = _is_code(values).nonzero()
        return rows, columns, values[rows, columns]
    found = np.flatnonzero(_is_code(values.data))
    return np.searchsorted(values.indptr, found, side="right") - 1, values.indices[found], values.data[found]


def _is_code(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.isin(np.abs(values).astype(np.float32), _CODES)


def refuse_fill_values(table: NumericTable) -> None:
    """Each column is judged by its own other values."""
    values = table.values if isinstance(table.values, np.ndarray) else sparse.csc_array(table.values)
    sizes = np.maximum(dense(values.max(0)), -dense(values.min(0))).ravel()
    for place in np.flatnonzero(sizes >= _LEAST_CODE).tolist():
        column = dense(values[:, [place]]).ravel()
        if (fill := _fill_value(*np.unique(column, return_counts=True))) is not None:
            raise fill_value_error(table, int((column == fill).argmax()), place)


def fill_value_error(table: NumericTable, row: int, column: int) -> BibridgeError:
    return BibridgeError(
        f"{table.name}, {row_place(row, table.ids)}, {column_place(column, table.columns)}: "
        f"{table.values[row, column]:.10g} lies far from that column's other values, like a number that stands "
        "for a missing value. Put measurements in its places, or remove those rows. If it is a measurement, "
        "train with --set tables.fill_values=keep"
    )


def _fill_value(distinct: np.ndarray, counts: np.ndarray) -> float | None:
    """Of the lowest and the highest of a column's `distinct` values, one that is no measurement."""
    codes = _is_code(distinct)
    for end in (0, len(distinct) - 1):
        value, repeated = float(distinct[end]), counts[end] > 1
        others = distinct[~codes & (distinct != value)]
        if not len(others):
            return value if codes[end] and value < -_LEAST_CODE else None
        low, high = float(others[0]), float(others[-1])
        gap, span = max(low - value, value - high), high - low
        if codes[end] and value < 0:
            apart = low >= 0 or gap > span / 2
        elif codes[end]:  # Counts have long tails, and may reach 99 or 999 by chance.
            apart = gap > 3 * span and (value > 9000 or (span > 0 and (repeated or low > span)))
        else:
            apart = abs(value) >= _LEAST_CODE and len(others) >= 10 and gap > (20 if repeated else 1e6) * span
        if apart:
            return value
    return None

"""Telling a header of years, wavelengths or sample numbers from a first row of data."""

from collections.abc import Callable, Sequence

import numpy as np

from bibridge.modalities.table.spelling import parse_number

_ROWS_COMPARED = 200


def signs_of_names(first: Sequence[str], below: Sequence[Sequence[str]]) -> int:
    """How many ways the numbers of the first row differ from those below. One may be chance, and two are not."""
    rows = [
        [_value(cell) for cell in row] for row in (first, *below[:_ROWS_COMPARED]) if len(row) == len(first)
    ]
    table = np.array(rows, np.float64)
    table = table[:, np.isfinite(table).all(0)]
    names, data = table[0], table[1:]
    if not data.size or len(set(names)) < len(names):
        return 0

    def alone(test: Callable[[np.ndarray], np.ndarray], columns: int, rows: int) -> bool:
        """`test` takes (rows, columns), and needs so many of each to mean anything."""
        return len(names) >= columns and len(data) >= rows and test(table).nonzero()[0].tolist() == [0]

    with np.errstate(all="ignore"):
        lowest, highest = data.min(0), data.max(0)
        outside = np.maximum(lowest - names, names - highest) / (highest - lowest)
        signs = [
            alone(_are_years, 1, 1),
            alone(_are_years, 1, 1) and len(names) > 1,
            # A simulation often starts from 0 or 1.
            alone(_are_whole, 1 if names.max() > 10 else 2, 3),
            alone(_are_ordered, 4, 3) or alone(_are_evenly_spaced, 3, 3),
            alone(_are_ordered, 8, 3),
            len(data) >= 10 and (outside > 0.5).mean() > 0.5,
            len(data) >= 10 and len(names) > 1 and (outside > 5).all() and _are_ordered(table)[0],
        ]
    return sum(map(bool, signs))


def _value(cell: str) -> float | None:
    return parse_number(cell, "," if "," in cell else ".")


def _are_whole(rows: np.ndarray) -> np.ndarray:
    return (rows == rows.round()).all(1)


def _are_years(rows: np.ndarray) -> np.ndarray:
    return _are_whole(rows) & ((rows >= 1800) & (rows <= 2100)).all(1) & _are_ordered(rows)


def _are_ordered(rows: np.ndarray) -> np.ndarray:
    return np.asarray((np.diff(rows) > 0).all(1) | (np.diff(rows) < 0).all(1))


def _are_evenly_spaced(rows: np.ndarray) -> np.ndarray:
    return _are_ordered(rows) & np.isclose(np.diff(rows), np.diff(rows)[:, :1], atol=0).all(1)

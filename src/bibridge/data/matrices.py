"""Dense and sparse matrices, handled alike and never made dense whole."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array
_BLOCK_VALUES = 2**24


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix  # type: ignore[union-attr]


def stored_values(matrix: Matrix) -> np.ndarray:
    """Every value but the zeros that a sparse matrix leaves out."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def as_csr(matrix: Any) -> sparse.csr_array:
    """A float64 copy with sorted columns and no stored zeros, so equal matrices have equal bytes."""
    # scipy.sparse has no float16.
    source = matrix if sparse.issparse(matrix) else np.asarray(matrix, np.float64)
    copy = sparse.csr_array(source, dtype=np.float64, copy=True)
    copy.sum_duplicates()
    copy.eliminate_zeros()
    return copy


def row_blocks(matrix: Any, rows: np.ndarray) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
    """Ascending `rows`, some at a time, each lot with its values. The matrix may be on disk."""
    places = rows
    if getattr(matrix, "format", None) == "csc":  # Every slice of its rows would cost a whole pass.
        matrix, places = matrix[rows].tocsr(), np.arange(len(rows))
    step = max(1, _BLOCK_VALUES // matrix.shape[1])
    for start in range(0, len(rows), step):
        yield rows[start : start + step], as_csr(matrix[places[start : start + step]])


def first_not_finite(matrix: Matrix) -> tuple[int, int, float] | None:
    """The row, column and value of the first NaN or infinity."""
    if np.isfinite(stored_values(matrix)).all():
        return None
    if isinstance(matrix, np.ndarray):
        row, column = np.argwhere(~np.isfinite(matrix))[0]
    else:
        place = np.isfinite(matrix.data).argmin()
        row, column = np.searchsorted(matrix.indptr, place, side="right") - 1, matrix.indices[place]
    return int(row), int(column), float(matrix[row, column])


def column_moments(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances."""
    if isinstance(matrix, np.ndarray):
        return matrix.mean(0), matrix.var(0)
    count, width = matrix.shape
    mean = np.bincount(matrix.indices, matrix.data, width) / count
    squares = np.bincount(matrix.indices, (matrix.data - mean[matrix.indices]) ** 2, width)
    zeros = count - np.bincount(matrix.indices, minlength=width)
    return mean, (squares + zeros * mean**2) / count


def digest(parts: Iterable[object]) -> str:
    """A short hash of matrices, and of anything else by its repr."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, sparse.csr_array):
            part = digest([part.shape, part.data, part.indices.astype(int), part.indptr.astype(int)])
        if isinstance(part, np.ndarray):
            hashed.update(repr(part.shape).encode() + part.tobytes())
        else:
            hashed.update(repr(part).encode())
    return hashed.hexdigest()[:16]

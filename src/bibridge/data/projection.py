"""The linear map between a table's values and codes of about unit variance."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds
from torch import Tensor

from bibridge.data.matrices import Matrix, column_moments, dense

_SMALL_MATRIX = 2**20


@dataclass(frozen=True)
class Projection:
    """codes = (values - centre) / spread @ axes / scale, in float64 so that large offsets cost no digits."""

    centre: np.ndarray
    spread: np.ndarray
    """Zero for a constant column, which encodes as zero and decodes as its constant."""
    axes: np.ndarray | None = None
    scale: np.ndarray | None = None

    @classmethod
    def standardising(cls, values: Matrix, *, each_column: bool) -> Self:
        """Without `each_column` the columns share one spread, which keeps distances in proportion."""
        lowest, highest = (dense(extreme).ravel() for extreme in (values.min(0), values.max(0)))
        mean, variance = column_moments(values)
        varies = lowest < highest
        spread = np.sqrt(variance if each_column else variance[varies].sum() / max(1, varies.sum()))
        return cls(np.where(varies, mean, lowest), spread * varies)

    def reduced(self, values: Matrix, count: int) -> Self:
        """Onto at most `count` principal axes of `values`, which share one scale."""
        axes = _principal_axes(*self._standardised(values), count)
        variances = type(self)(self.centre, self.spread, axes, np.ones(1)).encode(values).var(0)
        kept = variances >= 1e-10 * variances.max()
        scale = np.full(kept.sum(), np.sqrt(variances[kept].mean()) or 1.0)
        return type(self)(self.centre, self.spread, axes[:, kept], scale)

    @property
    def width(self) -> int:
        return len(self.centre) if self.axes is None else self.axes.shape[1]

    @property
    def unit(self) -> float:
        """What a distance of 1 between codes is in the values' units, where all columns share their scale."""
        return float(self.spread.max() * (1 if self.scale is None else self.scale.max()))

    def encode(self, values: Matrix, absent: np.ndarray | None = None) -> np.ndarray:
        """The columns that `absent` marks in sparse values count as average rather than as zero."""
        matrix, offset = self._standardised(values)
        if absent is not None:
            offset = offset * ~absent
        if self.axes is None:
            return dense(matrix) - offset
        return (matrix @ self.axes - offset @ self.axes) / self.scale

    def squared_lengths(self, values: sparse.csr_array, absent: np.ndarray | None = None) -> np.ndarray:
        """(rows,): of the standardised values, before they are put on the axes."""
        matrix, offset = self._standardised(values)
        offset = offset if absent is None else offset * ~absent
        return (matrix * matrix).sum(1) - 2 * (matrix @ offset) + offset @ offset

    def decode(self, codes: np.ndarray) -> np.ndarray:
        values = (
            codes * self.spread if self.axes is None else (codes * self.scale) @ (self.axes.T * self.spread)
        )
        values += self.centre
        return values

    def _standardised(self, values: Matrix) -> tuple[Matrix, np.ndarray]:
        """As a matrix and a row to subtract from it, since subtracting would fill a sparse matrix."""
        weights = np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.spread > 0)
        if isinstance(values, np.ndarray):
            return (values - self.centre) * weights, np.zeros_like(weights)
        return values @ sparse.diags_array(weights), self.centre * weights

    def tensors(self) -> dict[str, Tensor]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: torch.tensor(array) for name, array in arrays.items() if array is not None}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        return cls(
            **{field.name: tensors[field.name].numpy() for field in fields(cls) if field.name in tensors}
        )


def _principal_axes(matrix: Matrix, offset: np.ndarray, count: int) -> np.ndarray:
    """(columns, axes) of `matrix - offset`, largest first. scikit-learn is optional, so it cannot serve."""
    rows, columns = matrix.shape
    if rows * columns <= _SMALL_MATRIX or min(rows, columns) <= 2 * count or not abs(matrix).max():
        axes = np.linalg.svd(dense(matrix) - offset, full_matrices=False)[2][:count]
    else:

        def times(vectors: np.ndarray) -> np.ndarray:
            return matrix @ vectors - offset @ vectors

        def transposed_times(vectors: np.ndarray) -> np.ndarray:
            return matrix.T @ vectors - np.multiply.outer(offset, vectors.sum(0))

        centred = LinearOperator(matrix.shape, times, transposed_times, times, np.float64, transposed_times)
        _, sizes, axes = svds(centred, count, v0=np.random.default_rng(0).normal(size=min(rows, columns)))
        axes = axes[np.argsort(-sizes)]
    # A resumed run fits again, perhaps on another machine, and must find the same signs.
    signs = np.sign(axes @ np.random.default_rng(0).normal(size=columns))
    return np.ascontiguousarray(axes.T * signs)

"""Sampled rows that come a piece at a time, since all of them may not fit in memory."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from bibridge.runtime.limits import require_result

_VALUES_IN_A_PIECE = 2**22


class Samples(NamedTuple):
    shape: tuple[int, int, int]
    """Sources, samples of each, and columns."""
    pieces: Iterable[np.ndarray]
    """(some samples, columns) each, in order. They can be gone through once."""

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        rows, count, columns = values.shape
        return cls((rows, count, columns), [values.reshape(-1, columns)])

    def whole(self) -> np.ndarray:
        require_result(self.shape[0], "rows", self.shape[1], self.shape[2:])
        values, done = np.empty((self.shape[0] * self.shape[1], self.shape[2])), 0
        for piece in self.pieces:
            values[done : done + len(piece)] = piece
            done += len(piece)
        return values.reshape(self.shape)


def in_pieces(endpoints: Tensor, columns: int) -> tuple[Tensor, ...]:
    """Of (samples, width). A few components may decode to a great many `columns`."""
    return endpoints.split(max(1, _VALUES_IN_A_PIECE // columns))

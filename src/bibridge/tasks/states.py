"""What `Pipeline.trace` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class State:
    time: float
    """0 at the text and 1 at the image, whichever way the path runs."""
    image: Image.Image
    text: str


@dataclass(frozen=True)
class CellState:
    time: float
    """In the units of the data. Times that are not numbers count as 0, 1 and so on."""
    _decode: Callable[[], np.ndarray] = field(repr=False)

    @property
    def cells(self) -> np.ndarray:
        """(cells, columns). It is decoded when asked for, since the genes of all states may not fit in memory."""
        return self._decode()

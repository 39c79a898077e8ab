"""Whether pairs frame whole scenes, and along which axes their mirror images are pairs of the same kind."""

from collections.abc import Sequence

import numpy as np

from bibridge.modalities.picture.content import Content
from bibridge.tasks.pictures.crops import middles

_CELLS, _PIXELS_PER_CELL, _WINDOW = 8, 8, 256
_LAGS = (1, 4)
_FEWEST_PAIRS = 8
# Shares that a cell's place explains: of its variance, and of that of its difference from its mirror image.
_SHARE_OF_SCENES, _SHARE_LOPSIDED = 0.2, 0.15
# A correlation that a mirror reverses counts from this size, if it is this many standard errors from 0.
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.1, 4


class Symmetry:
    def __init__(self, contents: Sequence[Content]) -> None:
        self._contents = contents
        self._layouts: list[list[np.ndarray]] = [[], []]
        self._correlations: list[list[list[float]]] = [[], []]

    def add(self, sides: Sequence[np.ndarray]) -> None:
        """Of pixels (slices, H, W, channels)."""
        for content, side, layouts in zip(self._contents, sides, self._layouts, strict=True):
            places = (np.arange(_CELLS * _PIXELS_PER_CELL) + 0.5) / (_CELLS * _PIXELS_PER_CELL)
            rows, columns = ((places * length).astype(int) for length in side.shape[1:3])
            features = np.nan_to_num(content.features(side[len(side) // 2][np.ix_(rows, columns)]))
            cells = features.reshape(*[_CELLS, _PIXELS_PER_CELL] * 2, -1).mean((1, 3))
            layouts.append(cells - cells.mean((0, 1)))
        windows = zip(self._contents, middles(sides, _WINDOW), strict=True)
        source, target = (content.colours(window).mean(2) for content, window in windows)
        self._correlations[0].append(_odd_correlations(source.T, target.T))
        self._correlations[1].append(_odd_correlations(source, target))

    @property
    def shows_scenes(self) -> bool:
        each_side = (np.array(layouts) for layouts in self._layouts if len(layouts) >= _FEWEST_PAIRS)
        return any(
            _of_place(layouts).sum() > _SHARE_OF_SCENES * np.square(layouts).mean((0, 1, 2)).sum()
            for layouts in each_side
        )

    @property
    def flips(self) -> list[int]:
        return [axis for axis in (1, 0) if not self._tells_ends_apart(axis)]

    def _tells_ends_apart(self, axis: int) -> bool:
        """As shadows do in relief and in interference contrast, and as a sky or a head's front and back do."""
        correlations = np.array(self._correlations[axis])
        chance = _STANDARD_ERRORS * correlations.std(0) / len(correlations) ** 0.5
        if (np.abs(correlations.mean(0)) > np.maximum(_LEAST_CORRELATION, chance)).any():
            return True
        for layouts in (np.array(each) for each in self._layouts if len(each) >= _FEWEST_PAIRS):
            odd = layouts - np.flip(layouts, 1 + axis)
            if np.mean(_of_place(odd) / (np.square(odd).mean((0, 1, 2)) + 1e-12)) > _SHARE_LOPSIDED:
                return True
        return False


def _of_place(layouts: np.ndarray) -> np.ndarray:
    """(features,), for (pairs, cells, cells, features): the square of the mean layout, less what chance adds."""
    return (np.square(layouts.mean(0)) - layouts.var(0, ddof=1) / len(layouts)).mean((0, 1))


def _odd_correlations(source: np.ndarray, target: np.ndarray) -> list[float]:
    """Those that change their sign when both pictures are mirrored from left to right."""
    found = []
    for lag in _LAGS:
        slopes = [each[:, 2 * lag :] - each[:, : -2 * lag] for each in (source, target)]
        bend = target[:, 2 * lag :] + target[:, : -2 * lag] - 2 * target[:, lag:-lag]
        for x, y in ((slopes[0], bend), *((slope, np.abs(slope)) for slope in slopes)):
            found.append(float((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum() + 1e-12)))
    return found

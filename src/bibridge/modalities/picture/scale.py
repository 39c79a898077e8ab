"""At what scale a model sees a picture: that of its training pictures, which a new picture may not have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bibridge.modalities.picture.picture import Picture, Size
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn

_LAGS = (1, 2, 4, 8, 16)
_LINES = 256
# Ratios within which two sizes of pictures, and two sizes of pixels, count as alike.
_LIKE_SIZE, _LIKE_PIXELS = 1.5, 1.25
# The rest are squared Mahalanobis distances between textures, or differences of them.
_UNFAMILIAR = 40
_PRIOR_OF_SCENES, _PRIOR_OF_FIELDS = 12, -30
_IN_DOUBT = (-8, 6)
_CURE = "Add --scale {:.3g} to draw it at the model's scale, or --scale 1 to draw it as it is."


def texture_of(pixels: np.ndarray, lags: int, are_labels: bool) -> np.ndarray:
    """(lags - 1,): the log slopes of the variogram, which change with the scale and not with the contrast."""
    totals = np.zeros(lags)
    for turned in (pixels, pixels.swapaxes(0, 1)):
        lines = turned[:: max(1, len(turned) // _LINES)].astype(np.float32)
        for place, lag in enumerate(_LAGS[:lags]):
            steps = np.nan_to_num(np.abs(lines[:, lag:] - lines[:, :-lag]))
            totals[place] += (steps > 0 if are_labels else steps).sum(dtype=np.float64) / max(1, steps.size)
    return np.diff(np.log(totals + 1e-6 * (totals.max() or 1)))


def lags_within(side: int) -> int:
    return max(2, sum(2 * lag <= side for lag in _LAGS))


@dataclass(frozen=True)
class Scale:
    """Sizes are shorter sides, in the pixels of the pair's finer side."""

    size: int
    """What the training pictures were scaled down to. By default it is the `largest`, and none was."""
    largest: int
    usual: int | None = None
    factor: int = 1
    """How many of those pixels lie along one of this side's own."""
    pixel_sizes: tuple[float, float, str] | None = None
    """The least and the most that this side's files declared, and their unit."""
    shows_scenes: bool = False
    """Whether each picture frames a whole scene, as of a street or a head, and is no window on a wider field."""
    texture: list[float] | None = None
    precision: list[list[float]] | None = None
    """The mean of the training pictures' `texture_of`, and the inverse of its covariance."""

    def with_textures(self, textures: Sequence[np.ndarray]) -> Self:
        mean, count = np.mean(textures, 0), len(textures)
        centred = np.array(textures) - mean
        # The floor stands for other ways to resize, and for all that a few pictures do not show.
        floor = (0.03**2 + 0.2**2 / count) * np.eye(len(mean))
        precision = np.linalg.inv(centred.T @ centred / count + floor)
        return replace(self, texture=mean.round(4).tolist(), precision=precision.round(3).tolist())

    def full(self, size: Size) -> Size:
        return size[0] * self.factor, size[1] * self.factor

    def working(self, size: Size, zoom: float = 1) -> Size:
        """At which the model sees a picture of this side."""
        width, height = (side * zoom for side in self.full(size))
        share = min(1, self.size / min(width, height, self.largest))
        return max(1, round(width * share)), max(1, round(height * share))

    def zoom_for(self, picture: Picture, texture_at: Callable[[float, int], np.ndarray]) -> float:
        """What brings a new picture to the training pictures' scale. `texture_at` takes a zoom and the lags."""
        if self.pixel_sizes and (own := picture.calibration.pixel_size) and own[1] == self.pixel_sizes[2]:
            least, most, unit = self.pixel_sizes
            if least / _LIKE_PIXELS <= own[0] <= most * _LIKE_PIXELS:
                return 1
            known = min(max(own[0], least), most)
            raise BibridgeError(
                f"{picture.title} has pixels of {own[0]:.3g} {unit}, and the model learned from pixels of "
                f"{known:.3g} {unit}. {_CURE.format(own[0] / known)}"
            )
        if self.usual is None or self.texture is None:
            return 1
        side = min(self.full(picture.size))
        zoom, cure, (width, height) = self.usual / side, _CURE.format(self.usual / side), picture.size
        usual = f"pictures of {self.usual // self.factor} pixels on the shorter side"
        sizes = f"{picture.title} is {width} x {height}, and the model learned from {usual}"
        if self.shows_scenes and zoom > _LIKE_SIZE:
            warn(f"{sizes}. It was taken for a part of such a picture. {cure}")
        if side < _LIKE_SIZE * self.largest:
            return 1
        gaps = (texture_at(each, len(self.texture) + 1) - self.texture for each in (1, zoom))
        as_it_is, reduced = (float(gap @ self.precision @ gap) for gap in gaps)
        evidence = as_it_is - reduced + (_PRIOR_OF_SCENES if self.shows_scenes else _PRIOR_OF_FIELDS)
        if reduced > _UNFAMILIAR or evidence < _IN_DOUBT[0]:
            tell = warn if as_it_is > _UNFAMILIAR else say
            tell(f"{sizes}. It was taken for a wider view. {cure}")
            return 1
        if evidence < _IN_DOUBT[1]:
            raise BibridgeError(f"{sizes}. It may be a wider view, or a like one in finer pixels. {cure}")
        warn(
            f"{sizes}. It looks like such a view in finer pixels, so it was drawn at the model's scale and enlarged. "
            "Add --scale 1 to draw it as it is."
        )
        return zoom

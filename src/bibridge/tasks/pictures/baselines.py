"""What a model of paired pictures must beat, and needs no network for."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image
from scipy import ndimage

from bibridge.modalities.picture.content import Content
from bibridge.modalities.picture.labels import Labels
from bibridge.modalities.picture.tones import Tones

Guess = Callable[[np.ndarray], np.ndarray]
"""From a source's pixels (H, W, channels) to its target's."""
Pairs = Sequence[Sequence[np.ndarray]]
"""The pixels of some training sources and their targets."""

_BLURS = (0.5, 0.7, 1, 1.5, 2, 3, 5, 8)
_SURROUNDINGS = (1, 2, 4, 8, 16)
_MOST_FEATURES_WITH_NEIGHBOURS = 16
_PIXELS_PER_PAIR, _RIDGE = 1024, 1e-4
_MEAN_SIDE = 64


def mean_picture(target: Content, pairs: Pairs) -> Guess:
    features = np.array([_stretched(target.features(true), (_MEAN_SIDE, _MEAN_SIDE)) for _, true in pairs])
    usual = np.nan_to_num(features).sum(0) / np.maximum(1, np.isfinite(features).sum(0))
    return lambda source: _as_pixels(target, _stretched(usual.astype(np.float32), source.shape[1::-1]))


def unchanged(source: Tones, target: Tones) -> Guess:
    """In its own units where both sides have one type, and else stretched to the target's range."""
    if (source.dtype, source.channels) == (target.dtype, target.channels):
        return lambda pixels: np.nan_to_num(pixels.astype(np.float32) + np.float32(source.zero - target.zero))

    def copy(pixels: np.ndarray) -> np.ndarray:
        unit = np.nan_to_num(source.features(pixels))
        if source.channels != target.channels:
            unit = unit.mean(2, keepdims=True).repeat(target.channels, 2)
        return _as_pixels(target, unit)

    return copy


def blur(source: Content, target: Content, pairs: Pairs) -> tuple[Guess, float]:
    """The Gaussian blur of the source, and the linear map of its tones, that suit the pairs best. And its width."""
    fits = {width: _least_squares(source, target, pairs, partial(_blurred, width=width)) for width in _BLURS}
    width = min(fits, key=lambda each: fits[each][1])
    return fits[width][0], width


def ridge(source: Content, target: Content, pairs: Pairs) -> Guess:
    """A linear regression of each pixel on its 3 x 3 neighbours, and on its surroundings at five scales."""

    def inputs(features: np.ndarray) -> np.ndarray:
        shifts = (-1, 0, 1) if features.shape[2] <= _MOST_FEATURES_WITH_NEIGHBOURS else (0,)
        padded, (height, width) = np.pad(features, [(1, 1), (1, 1), (0, 0)], "edge"), features.shape[:2]
        near = [padded[1 + down :, 1 + across :][:height, :width] for down in shifts for across in shifts]
        return np.concatenate([*near, *(_blurred(features, each) for each in _SURROUNDINGS)], 2)

    return _least_squares(source, target, pairs, inputs)[0]


def _least_squares(
    source: Content, target: Content, pairs: Pairs, inputs: Callable[[np.ndarray], np.ndarray]
) -> tuple[Guess, float]:
    """And its mean squared error."""

    def inputs_of(pixels: np.ndarray) -> np.ndarray:
        return inputs(np.nan_to_num(source.features(pixels)))

    random, xs, ys = np.random.default_rng(0), [], []
    for given, true in pairs:
        places = tuple(random.integers(length, size=_PIXELS_PER_PAIR) for length in given.shape[:2])
        xs.append(inputs_of(given)[places])
        ys.append(target.features(true)[places])
    known = np.isfinite(np.concatenate(ys)).all(1)
    x, y = (np.concatenate(each)[known].astype(np.float64) for each in (xs, ys))
    x_mean, y_mean = (each.sum(0) / max(1, len(each)) for each in (x, y))
    x, y = x - x_mean, y - y_mean
    gram = x.T @ x
    penalty = _RIDGE * np.trace(gram) / len(gram) + 1e-12
    weights = np.linalg.solve(gram + penalty * np.eye(len(gram)), x.T @ y)
    bias, error = np.float32(y_mean - x_mean @ weights), np.square(x @ weights - y).sum() / max(1, y.size)
    return lambda pixels: _as_pixels(target, inputs_of(pixels) @ np.float32(weights) + bias), float(error)


def _blurred(features: np.ndarray, width: float) -> np.ndarray:
    return ndimage.gaussian_filter(features, width, axes=(0, 1), truncate=3)


def _stretched(features: np.ndarray, size: Sequence[int]) -> np.ndarray:
    planes = (Image.fromarray(plane) for plane in np.moveaxis(features, 2, 0))
    return np.stack([np.asarray(plane.resize(list(size), Image.Resampling.BILINEAR)) for plane in planes], 2)


def _as_pixels(content: Content, features: np.ndarray) -> np.ndarray:
    """The inverse of `Content.features`."""
    if isinstance(content, Labels):
        return features.argmax(2)[..., None].astype(np.float16)
    assert isinstance(content, Tones)
    return (features * content.span + (content.low - content.zero)).astype(np.float32)

"""An interval for each pixel, by split conformal prediction with a learned scale (Lei et al. 2018, section 5.2).

The first step of a crossing gives the expected picture and a log variance. The first step back from there shows
what of the source that picture leaves unexplained, as where the model has missed a structure that it never saw.
Validation pairs settle how the two map to the size of the errors, and how many such sizes hold each share of pixels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr, ndtri
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import NoNoise
from bibridge.modalities.picture.codec import ToneCodec, picture_codecs
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.predictor import Query
from bibridge.runtime.devices import autocast
from bibridge.runtime.errors import BibridgeError, refusal
from bibridge.sampling.checks import finite

LEVELS = (0.01, 0.999)
USUAL_LEVEL = 0.9
# The levels at which widths are kept, as normal quantiles, in which the widths are nearly linear.
_QUANTILES = np.linspace(0, 3.3, 23)
# Of the log width against the log variance. A head that is right has 0.5, and one that knows nothing gets 0.
_SLOPES = [tenths / 10 for tenths in range(13)]
_MISFIT_SLOPES = (0, 0.05, 0.1, 0.15, 0.2, 0.3)
_LARGEST_SHIFT, _LEAST_MISFIT = 10, 1e-5
_PIXELS_PER_PAIR, _PIXELS_FOR_SLOPES = 2**12, 2**15


@dataclass(frozen=True)
class Estimate:
    """Arrays in the target's units, with the axes that a translation has. They are NaN where the source is missing."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    """The share of true pixels that lay between `low` and `high` in validation."""


def first_step(model: BridgeModel, sources: np.ndarray, direction: Direction) -> np.ndarray:
    """(B, H, W, 3 channels) for pixels (B, H, W, ...): the expected pixels, their log variance and their log misfit."""
    source, target = direction.order(*picture_codecs(model.codecs))
    start, (height, width) = source.padded_endpoint(sources), sources.shape[1:3]
    expected, log_variance = _expected(model, start, direction)
    pixels = target.pixels(expected)
    own = log_variance[:, : pixels.shape[3]].permute(0, 2, 3, 1).cpu().numpy()
    misfit = np.zeros_like(own)
    if isinstance(target, ToneCodec) and direction.opposite in model.predictor.directions:
        left = (start - _expected(model, expected, direction.opposite)[0])[:, : source.channels].cpu().numpy()
        # The first blur takes out the source's own noise, which no picture explains.
        energy = np.square(gaussian_filter(left, 1, axes=(2, 3))).mean(1)
        misfit += np.log(gaussian_filter(energy, 2, axes=(1, 2)) + _LEAST_MISFIT)[..., None]
    return np.concatenate([pixels, own, misfit], 3)[:, :height, :width]


@torch.no_grad()
def _expected(model: BridgeModel, start: Tensor, direction: Direction) -> tuple[Tensor, Tensor]:
    """And its log variance."""
    time = model.transport.uniform_grid(direction, 1)[0]
    with autocast(start.device, model.predictor.fast_dtype(start.device)):
        reading = model.predictor.reading(
            Query(model.transport.start(start, NoNoise()), time, direction, start)
        )
        expected = finite(model.predictor.head(direction).expected(reading))
    return expected, torch.zeros_like(expected) if reading.log_variance is None else reading.log_variance


@dataclass(frozen=True)
class Intervals:
    """Of one direction. Each list has an entry for each channel."""

    centres: list[float]
    """The usual log variance."""
    slopes: list[list[float]]
    """Of the log width, against the log variance and against the log misfit."""
    half_widths: list[list[float]]
    """At the usual variance and a misfit of 1, for each of the `_QUANTILES`."""

    @classmethod
    def of(cls, model: BridgeModel, direction: Direction) -> Self:
        require_intervals_possible(model, direction)
        if str(direction) not in model.history.get("intervals", {}):
            raise BibridgeError(
                "An interval is calibrated on validation pairs when training ends, and this model has no calibration. "
                "Let its run finish, with pairs in a validation split or a larger pictures.validation_share."
            )
        return cls(**model.history["intervals"][str(direction)])

    @classmethod
    def fit(cls, errors: np.ndarray, log_variances: np.ndarray, log_misfits: np.ndarray) -> Self:
        """All are (N, channels), and a missing error is NaN."""
        fits = map(_fit_channel, np.abs(errors).T, log_variances.T, log_misfits.T)
        return cls(*map(list, zip(*fits, strict=True)))

    def bounds(self, target: ToneCodec, planes: np.ndarray, level: float) -> list[np.ndarray]:
        """The mean, low and high pixels, for the `planes` of `first_step`."""
        expected, log_variance, log_misfit = np.split(planes, 3, -1)
        usual = [np.interp(ndtri((1 + level) / 2), _QUANTILES, widths) for widths in self.half_widths]
        scales = _scales(
            log_variance - np.array(self.centres, np.float32), log_misfit, np.array(self.slopes, np.float32).T
        )
        mean, half = target.content.clipped(expected), np.array(usual, np.float32) * scales
        return [mean, target.content.clipped(mean - half), target.content.clipped(mean + half)]


def require_intervals_possible(model: BridgeModel, direction: Direction) -> None:
    model.require(direction)
    target = direction.order(*picture_codecs(model.codecs))[1]
    if not isinstance(target, ToneCodec):
        raise BibridgeError(
            "A class has no interval. --steps 1 gives each pixel's likeliest class, and --count several samples."
        )
    if not target.is_local or model.config.network.output != "endpoint":
        raise BibridgeError("This model predicts no variance, as no earlier release's does. Train a new one.")


def calibrated(model: BridgeModel, pairs: Iterable[Sequence[np.ndarray]]) -> dict[str, Any]:
    """Facts for the model's history, from the pixels of validation `pairs`, which all count equally."""
    ways = [way for way in Direction if not refusal(lambda way=way: require_intervals_possible(model, way))]  # type: ignore[misc]
    found: dict[Direction, list[np.ndarray]] = {way: [] for way in ways}
    random = np.random.default_rng(0)
    for pair in pairs if ways else ():
        for way in ways:
            target: Any = way.order(*model.codecs)[1]
            source, true = way.order(*pair)
            expected, *signs = np.split(target.own_pixels(first_step(model, source[None], way)[0]), 3, -1)
            errors = target.own_pixels(true) - target.content.clipped(expected)
            planes = np.stack([errors, *signs]).reshape(3, -1, target.channels)
            found[way].append(planes[:, random.integers(planes.shape[1], size=_PIXELS_PER_PAIR)])
    joined = {way: np.concatenate(each, 1) for way, each in found.items() if each}
    known = {way: planes for way, planes in joined.items() if np.isfinite(planes[0]).any(0).all()}
    fits = {str(way): asdict(Intervals.fit(*planes)) for way, planes in known.items()}
    return {"intervals": fits} if fits else {}


def _scales(shift: np.ndarray, log_misfit: np.ndarray, slopes: Any) -> np.ndarray:
    """`shift` is the log variance less its usual value."""
    return np.exp(slopes[0] * shift.clip(-_LARGEST_SHIFT, _LARGEST_SHIFT) + slopes[1] * log_misfit)


def _fit_channel(*columns: np.ndarray) -> tuple[float, list[float], list[float]]:
    errors, log_variances, log_misfits = (
        each[np.isfinite(columns[0])].astype(np.float64) for each in columns
    )
    centre, some = float(np.median(log_variances)), np.s_[:: 1 + len(errors) // _PIXELS_FOR_SLOPES]

    def interval_score(slopes: Sequence[float]) -> float:
        """Gneiting and Raftery 2007, Eq. 43, halved: the width, plus a charge for what falls outside."""
        scales = _scales(log_variances[some] - centre, log_misfits[some], slopes)
        half = scales * np.quantile(errors[some] / scales, USUAL_LEVEL)
        return float(np.mean(half + np.maximum(errors[some] - half, 0) / (1 - USUAL_LEVEL)))

    slopes = list(min(product(_SLOPES, _MISFIT_SLOPES), key=interval_score))
    scaled = errors / _scales(log_variances - centre, log_misfits, slopes)
    return centre, slopes, [float(f"{width:.5g}") for width in np.quantile(scaled, 2 * ndtr(_QUANTILES) - 1)]

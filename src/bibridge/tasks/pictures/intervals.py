"""An interval for each pixel, by split conformal prediction with a learned scale (Lei et al. 2018, section 5.2).

The first step of a crossing gives the expected picture and a log variance. Validation pairs then settle how that
variance maps to the size of the errors, and how many such sizes hold each share of the true pixels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtr, ndtri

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
_SLOPES = np.linspace(0, 1.5, 16)
_LARGEST_SHIFT = 10
_PIXELS_PER_PAIR = 2**12


@dataclass(frozen=True)
class Estimate:
    """Arrays in the target's units, with the axes that a translation has. They are NaN where the source is missing."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    """The share of true pixels that lay between `low` and `high` in validation."""


def first_step(model: BridgeModel, sources: np.ndarray, direction: Direction) -> np.ndarray:
    """(B, H, W, 2 channels) for pixels (B, H, W, ...): the expected pixels, and then their log variances."""
    source, target = direction.order(*picture_codecs(model.codecs))
    start, (height, width) = source.padded_endpoint(sources), sources.shape[1:3]
    time = model.transport.uniform_grid(direction, 1)[0]
    query = Query(model.transport.start(start, NoNoise()), time, direction, start)
    with torch.no_grad(), autocast(start.device, model.predictor.fast_dtype(start.device)):
        reading = model.predictor.reading(query)
        expected = finite(model.predictor.head(direction).expected(reading))
    log_variance = torch.zeros_like(expected) if reading.log_variance is None else reading.log_variance
    own = log_variance[:, : target.channels].permute(0, 2, 3, 1).cpu().numpy()
    return np.concatenate([target.pixels(expected), own], 3)[:, :height, :width]


@dataclass(frozen=True)
class Intervals:
    """Of one direction. Each list has an entry for each channel."""

    centres: list[float]
    """The usual log variance."""
    slopes: list[float]
    half_widths: list[list[float]]
    """At the usual variance, for each of the `_QUANTILES`."""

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
    def fit(cls, errors: np.ndarray, log_variances: np.ndarray) -> Self:
        """Both are (N, channels), and a missing error is NaN."""
        fits = [_fit_channel(*columns) for columns in zip(np.abs(errors).T, log_variances.T, strict=True)]
        return cls(*map(list, zip(*fits, strict=True)))

    def bounds(self, target: ToneCodec, planes: np.ndarray, level: float) -> list[np.ndarray]:
        """The mean, low and high pixels, for the `planes` of `first_step`."""
        expected, log_variance = np.split(planes, 2, -1)
        usual = [np.interp(ndtri((1 + level) / 2), _QUANTILES, widths) for widths in self.half_widths]
        centres, slopes, usual = (np.array(each, np.float32) for each in (self.centres, self.slopes, usual))  # type: ignore[assignment]
        mean, half = target.content.clipped(expected), usual * _scales(log_variance, centres, slopes)
        return [mean, target.content.clipped(mean - half), target.content.clipped(mean + half)]


def require_intervals_possible(model: BridgeModel, direction: Direction) -> None:
    model.require(direction)
    target = direction.order(*picture_codecs(model.codecs))[1]
    if not isinstance(target, ToneCodec):
        raise BibridgeError(
            "A class has no interval. --steps 1 gives each pixel's likeliest class, and --count several samples."
        )
    if not target.is_local or model.config.network.output != "endpoint":
        raise BibridgeError(
            "This model predicts no variance, as none of an earlier release does. Train a new one."
        )


def calibrated(model: BridgeModel, pairs: Iterable[Sequence[np.ndarray]]) -> dict[str, Any]:
    """Facts for the model's history, from the pixels of validation `pairs`, which all count equally."""
    ways = [way for way in Direction if not refusal(lambda way=way: require_intervals_possible(model, way))]  # type: ignore[misc]
    found: dict[Direction, list[np.ndarray]] = {way: [] for way in ways}
    random = np.random.default_rng(0)
    for pair in pairs if ways else ():
        for way in ways:
            target: Any = way.order(*model.codecs)[1]
            source, true = way.order(*pair)
            expected, log_variance = np.split(
                target.own_pixels(first_step(model, source[None], way)[0]), 2, -1
            )
            errors = target.own_pixels(true) - target.content.clipped(expected)
            both = np.stack([errors, log_variance]).reshape(2, -1, target.channels)
            found[way].append(both[:, random.integers(both.shape[1], size=_PIXELS_PER_PAIR)])
    joined = {way: np.concatenate(each, 1) for way, each in found.items() if each}
    fits = {
        str(way): asdict(Intervals.fit(*both))
        for way, both in joined.items()
        if np.isfinite(both[0]).any(0).all()
    }
    return {"intervals": fits} if fits else {}


def _scales(log_variance: np.ndarray, centre: Any, slope: Any) -> np.ndarray:
    return np.exp(slope * (log_variance - centre).clip(-_LARGEST_SHIFT, _LARGEST_SHIFT))


def _fit_channel(errors: np.ndarray, log_variances: np.ndarray) -> tuple[float, float, list[float]]:
    errors, log_variances = (each[np.isfinite(errors)].astype(np.float64) for each in (errors, log_variances))
    centre = float(np.median(log_variances))

    def interval_score(slope: float) -> float:
        """Gneiting and Raftery 2007, Eq. 43, halved: the width, plus a charge for what falls outside."""
        scales = _scales(log_variances, centre, slope)
        half = scales * np.quantile(errors / scales, USUAL_LEVEL)
        return float(np.mean(half + np.maximum(errors - half, 0) / (1 - USUAL_LEVEL)))

    slope = float(min(_SLOPES, key=interval_score))
    widths = np.quantile(errors / _scales(log_variances, centre, slope), 2 * ndtr(_QUANTILES) - 1)
    return centre, round(slope, 2), [float(f"{width:.5g}") for width in widths]

"""The heads of pictures. Each knows in closed form what a noisy state says, and leaves the rest to the network."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.core.observation import Observation
from bibridge.model.heads import Head, Reading
from bibridge.runtime.devices import full_precision

# The variance of what a guess leaves unexplained, as a multiple of the data's own, and its log.
_RESIDUALS = ((0.03, -4.0), (0.3, -1.5), (3.0, 1.0))


def cosine_basis(size: int, device: torch.device) -> Tensor:
    """(frequencies, places): the orthonormal DCT-II."""
    steps = torch.arange(size, device=device, dtype=torch.float32)
    turns = (steps[:, None] * (2 * steps + 1)) % (4 * size)
    return torch.cos(turns * (math.pi / (2 * size))) * ((1 + (steps[:, None] > 0)) / size).sqrt()


def to_spectrum(pictures: Tensor) -> Tensor:
    """(..., H, W)"""
    rows, columns = (cosine_basis(side, pictures.device) for side in pictures.shape[-2:])
    return rows @ pictures @ columns.T


def from_spectrum(spectra: Tensor) -> Tensor:
    rows, columns = (cosine_basis(side, spectra.device) for side in spectra.shape[-2:])
    return rows.T @ spectra @ columns


class SpectralHead(Head):
    """For tones: a Wiener filter of the data's own spectrum, whose strength the network sets at each pixel.

    A picture has little power at fine scales, so a filter takes most of the noise out at every level. An untrained
    network therefore draws clouds of the right roughness, where one with a unit prior would leave speckle.
    """

    axes: Tensor
    power: Tensor

    def __init__(self, axes: Tensor, power: Tensor) -> None:
        """`axes` (3, 3) has the principal colours as rows, and `power` (3, h, w) their variance at each frequency."""
        super().__init__()
        # The codec saves them, so these copies are not part of the weights.
        self.register_buffer("axes", axes, persistent=False)
        self.register_buffer("power", power, persistent=False)

    def shown(self, seen: Observation) -> Tensor:
        with full_precision(seen.noisy.device):
            ratio = self._signal_to_noise(seen)
            return from_spectrum(to_spectrum(_mixed(self.axes, seen.noisy)) * (ratio / (1 + ratio)))

    def expected(self, reading: Reading) -> Tensor:
        """The guess, and its log variance, are along the principal colours."""
        guess, log_variance, seen = reading
        log_variance = torch.zeros_like(guess) if log_variance is None else log_variance
        with full_precision(guess.device):
            ratio, left = self._signal_to_noise(seen), to_spectrum(_mixed(self.axes, seen.noisy) - guess)
            expected, passed = guess, torch.zeros_like(ratio)
            for variance, threshold in _RESIDUALS:
                gain = 1 - 1 / (1 + variance * ratio)
                expected = expected + torch.sigmoid(2 * log_variance - threshold) * from_spectrum(
                    left * (gain - passed)
                )
                passed = gain
            return _mixed(self.axes.T, expected)

    def _signal_to_noise(self, seen: Observation) -> Tensor:
        """(B or 1, 3, H, W). The power at a frequency is a density, so it holds for pictures of any size."""
        power = F.interpolate(
            self.power.log()[None], seen.noisy.shape[2:], mode="bilinear", align_corners=True
        )
        return power.exp() * seen.precision


class LabelHead(Head):
    """For label maps: each pixel's classes get the network's logits, plus their exact likelihood under the state."""

    name = "labels"
    codes: Tensor

    def __init__(self, codes: Tensor, outputs: int) -> None:
        """`codes` (classes, 3) are all of one length, and the network has `outputs` numbers for a pixel."""
        super().__init__()
        self.register_buffer("codes", codes, persistent=False)
        self.weight = nn.Parameter(spread_out(len(codes), outputs) * 2)
        self.bias = nn.Parameter(torch.zeros(len(codes)))

    def shown(self, seen: Observation) -> Tensor:
        # It fades where the state is all noise, but more slowly than one pixel's evidence, since regions add theirs up.
        return seen.scaled * (seen.precision / (1 + seen.precision)) ** 0.25

    def expected(self, reading: Reading) -> Tensor:
        with full_precision(reading.guess.device):
            return _mixed(self.codes.T, self._logits(reading).softmax(1))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        with full_precision(target.device):
            return F.cross_entropy(
                self._logits(reading), stored_target[..., 0].long(), reduction="none"
            ).mean((1, 2))

    def _logits(self, reading: Reading) -> Tensor:
        guess, log_variance, seen = reading
        features = guess if log_variance is None else torch.cat([guess, log_variance], 1)
        both = torch.cat([features, seen.noisy * seen.precision], 1)
        return _mixed(torch.cat([self.weight, self.codes], 1), both) + self.bias[:, None, None]


def spread_out(count: int, width: int) -> Tensor:
    """(count, width): unit vectors that have pushed each other apart."""
    points = F.normalize(torch.randn(count, width, generator=torch.Generator().manual_seed(0)), dim=1)
    for _ in range(200):
        gaps = points[:, None] - points
        push = (gaps / (gaps.square().sum(2, keepdim=True) + 1e-4) ** 2).sum(1)
        points = F.normalize(points + 0.2 * count**-0.5 * F.normalize(push, dim=1), dim=1)
    return points


def _mixed(matrix: Tensor, pictures: Tensor) -> Tensor:
    """(K, C) and (B, C, H, W) -> (B, K, H, W)"""
    return (matrix @ pictures.flatten(2)).unflatten(2, pictures.shape[2:])

"""The heads of pictures. Each knows in closed form what a noisy state says, and leaves the rest to the network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.core.observation import Observation
from bibridge.model.heads import Head, Reading
from bibridge.runtime.devices import full_precision


class PixelHead(Head):
    """For tones, of which only the first `channels` are asked for. Missing pixels are left out of the loss."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def expected(self, reading: Reading) -> Tensor:
        expected = super().expected(reading)
        return F.pad(expected[:, : self.channels], (0, 0, 0, 0, 0, expected.shape[1] - self.channels))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        guess, log_variance, seen = reading
        losses = (1 + seen.precision) * (self.expected(reading) - target).square()
        if log_variance is not None:
            # Where the state says little, the Gaussian likelihood of the guess's error teaches its variance.
            error, log_variance = (guess.detach() - target).square() + 1e-5, log_variance.clamp(min=-12)
            likelihood = error * (-log_variance).exp() + log_variance + 12
            losses = losses + 0.02 * likelihood / (1 + seen.precision)
        return mean_where_known(losses[:, : self.channels], stored_target)


def mean_where_known(losses: Tensor, stored_target: Tensor) -> Tensor:
    """(B,), of `losses` (B, channels, H, W) for stored pixels (B, H, W, channels) with NaN where they are missing."""
    return (losses * ~stored_target.isnan().permute(0, 3, 1, 2)).mean((1, 2, 3))


class LabelHead(Head):
    """For label maps: each pixel's classes get the network's logits, plus their exact likelihood under the state."""

    name = "labels"
    codes: Tensor

    def __init__(self, codes: Tensor, outputs: int) -> None:
        """`codes` (classes, channels) are all of one length, and the network has `outputs` numbers for a pixel."""
        super().__init__()
        self.register_buffer("codes", codes, persistent=False)
        self.weight = nn.Parameter(spread_out(len(codes), outputs) * 2)
        self.bias = nn.Parameter(torch.zeros(len(codes)))

    def shown(self, seen: Observation) -> Tensor:
        # It fades where the state is all noise, but more slowly than one pixel's evidence, since regions add theirs up.
        return seen.scaled * (seen.precision / (1 + seen.precision)) ** 0.25

    def expected(self, reading: Reading) -> Tensor:
        with full_precision(reading.guess.device):
            return mixed(self.codes.T, self._logits(reading).softmax(1))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        with full_precision(target.device):
            classes = stored_target[..., 0].float().nan_to_num(0).long()
            losses = F.cross_entropy(self._logits(reading), classes, reduction="none")
            return mean_where_known(losses[:, None], stored_target)

    def _logits(self, reading: Reading) -> Tensor:
        guess, log_variance, seen = reading
        features = guess if log_variance is None else torch.cat([guess, log_variance], 1)
        both = torch.cat([features, seen.noisy * seen.precision], 1)
        return mixed(torch.cat([self.weight, self.codes], 1), both) + self.bias[:, None, None]


def spread_out(count: int, width: int) -> Tensor:
    """(count, width): unit vectors that have pushed each other apart."""
    points = F.normalize(torch.randn(count, width, generator=torch.Generator().manual_seed(0)), dim=1)
    for _ in range(200):
        gaps = points[:, None] - points
        push = (gaps / (gaps.square().sum(2, keepdim=True) + 1e-4) ** 2).sum(1)
        points = F.normalize(points + 0.2 * count**-0.5 * F.normalize(push, dim=1), dim=1)
    return points


def mixed(matrix: Tensor, pictures: Tensor) -> Tensor:
    """(K, C) and (B, C, H, W) -> (B, K, H, W)"""
    return (matrix @ pictures.flatten(2)).unflatten(2, pictures.shape[2:])

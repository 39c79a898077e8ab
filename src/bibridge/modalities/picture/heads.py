"""The heads of picture pairs. Each knows in closed form what a noisy state says, and leaves the rest to the network."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.core.observation import Observation
from bibridge.modalities.picture.pixel_head import PixelHead
from bibridge.model.heads import Head, Reading
from bibridge.runtime.devices import full_precision


class TonesHead(PixelHead):
    """For a side that has only the first `channels` of its endpoints. Missing pixels are left out of the loss."""

    def __init__(self, channels: int, cell: int) -> None:
        super().__init__(channels, cell)
        self.channels = channels

    def expected(self, reading: Reading) -> Tensor:
        own = super().expected(self._own(reading))
        return F.pad(own, (0, 0, 0, 0, 0, reading.guess.shape[1] - self.channels))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        return self.losses_where(self._own(reading), target[:, : self.channels], is_known(stored_target))

    def _own(self, reading: Reading) -> Reading:
        guess, log_variance, seen = reading
        own = np.s_[:, : self.channels]
        seen = seen._replace(scaled=seen.scaled[own], noisy=seen.noisy[own])
        return Reading(guess[own], None if log_variance is None else log_variance[own], seen)


def is_known(stored: Tensor) -> Tensor:
    """(B, channels, H, W), for stored pixels (B, H, W, channels) with NaN where they are missing."""
    return ~stored.isnan().permute(0, 3, 1, 2)


class LabelHead(Head):
    """For label maps: each pixel's classes get the network's logits, plus their exact likelihood under the state."""

    name = "labels"
    codes: Tensor

    def __init__(self, codes: Tensor, outputs: int) -> None:
        """`codes` (classes, channels) are all of one length, and the network has `outputs` numbers for a pixel."""
        super().__init__()
        self.register_buffer("codes", codes, persistent=False)
        weight, channels = spread_out(len(codes), outputs) * 2, codes.shape[1]
        # A network's log variances all start at one value, which must favour no class.
        weight[:, channels:] -= weight[:, channels:].mean(1, keepdim=True)
        self.weight = nn.Parameter(weight)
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
            return (losses * is_known(stored_target)[:, 0]).mean((1, 2))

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

"""Convolutions for channels-last tensors, which a CPU is fastest at."""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.networks.layers import linear, modulate


class Convolution(nn.Module):
    """3x3. The kernel is kept as the matrix that Muon orthogonalises, which is also its channels-last form."""

    def __init__(self, inputs: int, outputs: int, *, zero: bool = False) -> None:
        super().__init__()
        bound = 0.0 if zero else (9 * inputs) ** -0.5
        self.weight = nn.Parameter(torch.empty(outputs, 9 * inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """(B, H, W, inputs) -> (B, H, W, outputs)"""
        kernel = self.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        return F.conv2d(x.permute(0, 3, 1, 2), kernel, self.bias, padding=1).permute(0, 2, 3, 1)


class ResidualBlock(nn.Module):
    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(width, width), Convolution(width, width, zero=True)
        self.modulation = linear(context, 2 * width, zero=True)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        """h is (B, H, W, width). Each place is normalised alone, so a tile comes out as it would in the whole."""
        shift, scale = self.modulation(context)[:, None, None].chunk(2, dim=-1)
        return h + self.second(F.silu(modulate(self.first(normalise_places(h)), shift, scale)))


class Downsample(nn.Module):
    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        self.layer = linear(4 * fine, coarse)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        return self.layer(fold(h, 2))


class Upsample(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.layer = linear(coarse, 4 * fine)

    def forward(self, h: Tensor, skip: Tensor) -> Tensor:
        return unfold(self.layer(h), 2) + skip


def normalise_places(h: Tensor) -> Tensor:
    """In the type of h. CUDA's autocast would go through float32, which doubles the traffic."""
    with torch.autocast(h.device.type, enabled=False) if h.is_cuda else nullcontext():
        return F.layer_norm(h, h.shape[-1:], eps=1e-6)


def as_cells(pictures: Tensor, patch: int, multiple: int) -> Tensor:
    """(B, C, H, W) -> (B, about H / patch, about W / patch, patch patch C), padded to sides of that `multiple`."""
    below, beside = (-side % multiple for side in pictures.shape[2:])
    if below or beside:
        pictures = F.pad(pictures, (0, beside, 0, below), mode="replicate")
    return fold(pictures.permute(0, 2, 3, 1), patch).contiguous()


def fold(x: Tensor, side: int) -> Tensor:
    """(B, H, W, C) -> (B, H / side, W / side, side side C)"""
    return x.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3).flatten(3)


def unfold(x: Tensor, side: int) -> Tensor:
    return x.unflatten(3, (side, side, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)

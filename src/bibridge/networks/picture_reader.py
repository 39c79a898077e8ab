"""A small convolutional network that sums a picture up in one vector."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.networks.convolutions import Convolution, Downsample, ResidualBlock, as_cells, normalise_places
from bibridge.networks.layers import linear

_FIRST_SIDE, _LEVELS = 16, (0.375, 0.75, 1.0)
_POSITION_GAIN = 4.0


class PictureReader(nn.Module):
    def __init__(self, shape: Sequence[int], width: int, outputs: int) -> None:
        super().__init__()
        widths = [max(4, round(width * share)) for share in _LEVELS]
        self._patch = math.ceil(max(shape[1:]) / _FIRST_SIDE)
        self._multiple = self._patch * 2 ** (len(widths) - 1)
        sides = [-(-side // self._multiple) * self._multiple // self._patch for side in shape[1:]]
        self.input = Convolution(shape[0] * self._patch**2, widths[0])
        self.positions = nn.Parameter(torch.zeros(*sides, widths[0]))
        self.blocks = nn.ModuleList(
            block for pair in pairwise(widths) for block in (Downsample(*pair), ResidualBlock(pair[1], 1))
        )
        self.output = linear(sum(widths), outputs)

    def forward(self, pictures: Tensor, clarity: Tensor) -> Tensor:
        """(B, C, H, W) and (B, 1), which falls from 1 to 0 as noise hides the picture -> (B, outputs)"""
        h = self.input(as_cells(pictures, self._patch, self._multiple))
        levels = [h := h + (_POSITION_GAIN * self.positions).to(h.dtype)]
        for block in self.blocks:
            h = block(h, clarity)
            levels += [h] * isinstance(block, ResidualBlock)
        # Colours are plain at the first level, and shapes at the last.
        means = [F.silu(normalise_places(level)).mean((1, 2)) for level in levels]
        return F.silu(self.output(2 * torch.cat(means, dim=1)))

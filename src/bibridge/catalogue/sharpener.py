"""The network that turns a picture's code, and the blurred sketch that it spells out, into a sharp picture."""

import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.networks.convolutions import Convolution, fold, unfold
from bibridge.networks.layers import linear

SMALLEST_CELL = 8
_HIDDEN, _CHANNELS = 1024, 32


class _Block(nn.Module):
    def __init__(self, hidden: int, outputs: int, zero: bool = False) -> None:
        super().__init__()
        self.near = Convolution(_CHANNELS, hidden)
        self.mix, self.skip = linear(hidden, outputs, zero=zero), linear(_CHANNELS, outputs, zero=zero)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.mix(F.relu(self.near(x)))


class Sharpener(nn.Module):
    """An MLP lays out the picture on a coarse grid, and convolutions, which all places share, draw the edges.

    Before it has learned anything it returns the sketch.
    """

    def __init__(self, code: int, size: int) -> None:
        super().__init__()
        self.grid = size // SMALLEST_CELL
        self.layout = nn.Sequential(
            nn.Linear(code, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, self.grid**2 * _CHANNELS)
        )
        self.sketch_in = nn.Linear(3 * 4**2, _CHANNELS)
        self.blocks = nn.ModuleList([_Block(128, 4 * _CHANNELS), _Block(64, 3 * 4**2, zero=True)])

    def forward(self, codes: Tensor, sketch: Tensor) -> Tensor:
        """(B, code) and (B, 3, size, size) -> (B, 3, size, size)"""
        coarse, fine = self.blocks
        layout = self.layout(codes).unflatten(1, (self.grid, self.grid, -1))
        h = unfold(coarse(layout), 2) + self.sketch_in(fold(sketch.permute(0, 2, 3, 1), 4))
        return sketch + unfold(fine(h), 4).permute(0, 3, 1, 2)

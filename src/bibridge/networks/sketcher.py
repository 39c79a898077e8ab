"""A prompt's expected picture, at a low resolution."""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.networks.layers import linear, normalise

_LONGEST_SIDE = 32
_OUTPUT_GAIN = 0.25


class Sketcher(nn.Module):
    """Most states show a network more than their prompt does, so it is slow to learn what words look like.

    This sees no state, and learns that from every row.
    """

    def __init__(self, shape: Sequence[int], inputs: int, hidden: int) -> None:
        super().__init__()
        self.shape = shape[0], *(-(-side // _factor(shape[1:])) for side in shape[1:])
        self.blocks = nn.ModuleList([linear(inputs, hidden)])
        self.output = linear(hidden, math.prod(self.shape), zero=True)

    def forward(self, prompts: Tensor) -> Tensor:
        """(B, inputs) -> (B, C, h, w)"""
        return self.output(_OUTPUT_GAIN * F.silu(self.blocks[0](normalise(prompts)))).unflatten(1, self.shape)


def sketch_losses(sketch: Tensor, target: Tensor) -> Tensor:
    """(B,): the squared error against the target (B, C, H, W) at the sketch's size."""
    return (
        (sketch.float() - F.avg_pool2d(target, _factor(target.shape[2:]), ceil_mode=True))
        .square()
        .mean((1, 2, 3))
    )


def _factor(sides: Sequence[int]) -> int:
    return math.ceil(max(sides) / _LONGEST_SIDE)

"""A U-Net from picture to picture. It has no weights for places, so it takes pictures of any size."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.networks.base import Network, NetworkInput, NetworkOutput
from bibridge.networks.convolutions import Convolution, fold, unfold
from bibridge.networks.layers import linear, normalise, time_features
from bibridge.older.latent_unet import ConvolutionBlock

_TIME_FEATURES = 64
# Slow features carry over to the noise level of a path's first step, which training seldom visits.
_TIME_SCALE = 0.25
_LOWEST_SIDE = 8
_WIDEST = 4


class PictureUNet(Network):
    """Each level halves the side of a training crop, down to 8 or less, and adds `width` channels, up to 4 times.

    A level has `depth` blocks on the way down and on the way up, and the lowest has one more than both.
    """

    ranks = (3,)
    least_width_for_bfloat16 = 32

    @staticmethod
    def tokens(settings: NetworkSettings, shape: Sequence[int]) -> int:
        return max(1, math.prod(shape[1:]) // settings.patch**2)

    def __init__(
        self, settings: NetworkSettings, shape: Sequence[int], directions: Sequence[Direction]
    ) -> None:
        super().__init__()
        self.settings, self.directions = settings, list(directions)
        halvings = max(0, math.ceil(math.log2(min(shape[1:]) / settings.patch / _LOWEST_SIDE)))
        widths = [settings.width * min(level + 1, _WIDEST) for level in range(halvings + 1)]
        channels, context = shape[0] * settings.patch**2, 3 * settings.width
        outputs = settings.outputs * channels
        self.inputs = nn.ModuleList(Convolution(2 * channels, settings.width) for _ in directions)
        self.outputs = nn.ModuleList(Convolution(settings.width, outputs, zero=True) for _ in directions)
        # Where the target is much like the source, this carries the detail past the norms.
        self.shortcuts = nn.ModuleList(linear(channels, outputs, zero=True) for _ in directions)
        self.time_in = nn.ModuleList(linear(_TIME_FEATURES, context) for _ in directions)
        self.downs = nn.ModuleList(linear(4 * fine, coarse) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(linear(coarse, 4 * fine) for fine, coarse in pairwise(widths))
        upper = [width for width in widths[:-1] for _ in range(settings.depth)]
        in_order = [*upper, *widths[-1:] * (2 * settings.depth + 1), *reversed(upper)]
        self.blocks = nn.ModuleList(ConvolutionBlock(width, context) for width in in_order)

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        way, settings, state = self.directions.index(inputs.direction), self.settings, inputs.state
        source = torch.zeros_like(state) if inputs.condition is None else inputs.dropped(inputs.condition)
        time = self.time_in[way](time_features(inputs.time * _TIME_SCALE, _TIME_FEATURES))
        context, blocks = F.silu(time).expand(len(state), -1), iter(self.blocks)

        def through(h: Tensor, count: int) -> Tensor:
            for _ in range(count):
                h = next(blocks)(h, context)
            return h

        state, source = self._cells(state), self._cells(source)
        h, skips = self.inputs[way](torch.cat([state, source], dim=-1)), []
        for down in self.downs:
            skips.append(through(h, settings.depth))
            h = down(fold(skips[-1], 2))
        h = through(h, 2 * settings.depth + 1)
        for up in reversed(self.ups):
            h = through(unfold(up(h), 2) + skips.pop(), settings.depth)
        output = unfold(self.outputs[way](normalise(h)) + self.shortcuts[way](source), settings.patch)
        height, width = inputs.state.shape[2:]
        return NetworkOutput(output[:, :height, :width].permute(0, 3, 1, 2).contiguous())

    def _cells(self, pictures: Tensor) -> Tensor:
        """(B, C, H, W) -> (B, about H / patch, about W / patch, patch patch C), whose sides every level can halve."""
        multiple = self.settings.patch * 2 ** len(self.downs)
        below, beside = (-side % multiple for side in pictures.shape[2:])
        if below or beside:
            pictures = F.pad(pictures, (0, beside, 0, below), mode="replicate")
        return fold(pictures.permute(0, 2, 3, 1), self.settings.patch).contiguous()

"""The U-Net of the `photos` recipe of version 2, on the latents of a small autoencoder."""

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
from bibridge.networks.layers import linear, modulate, normalise, time_features

_TIME_FEATURES = 64
_SMALLEST_SIDE = 4
_LAYOUT_CHANNELS = 16


class ConvolutionBlock(nn.Module):
    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(width, width), Convolution(width, width, zero=True)
        self.modulation = linear(context, 2 * width, zero=True)
        self.modulation_by_mean = linear(width, width, zero=True)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        """h is (B, H, W, width). The mean over the picture lets far places agree, as on the light."""
        x = normalise(h)
        shift, scale = self.modulation(context)[:, None, None].chunk(2, dim=-1)
        shift = shift + self.modulation_by_mean(x.mean((1, 2)))[:, None, None]
        return h + self.second(F.silu(modulate(self.first(x), shift, scale)))


class LatentUNet(Network):
    """Each level halves the side, down to 4, and adds `width` channels.

    A level has `depth` blocks on the way down and on the way up, and the lowest has one more than both.
    """

    ranks = (3,)

    @staticmethod
    def tokens(settings: NetworkSettings, shape: Sequence[int]) -> int:
        return math.prod(shape[1:]) // settings.patch**2

    def __init__(
        self, settings: NetworkSettings, shape: Sequence[int], directions: Sequence[Direction]
    ) -> None:
        super().__init__()
        self.settings, self.directions = settings, list(directions)
        channels, sides = shape[0] * settings.patch**2, [side // settings.patch for side in shape[1:]]
        widths, context = [settings.width], 3 * settings.width
        self.places = nn.Parameter(torch.zeros(*sides, settings.width))
        while all(side % 2 == 0 and side >= 2 * _SMALLEST_SIDE for side in sides):
            sides, widths = [side // 2 for side in sides], [*widths, widths[-1] + settings.width]
        inputs = channels * (1 + settings.source_as_input)
        self.inputs = nn.ModuleList(Convolution(inputs, settings.width) for _ in directions)
        self.outputs = nn.ModuleList(
            Convolution(settings.width, settings.outputs * channels, zero=True) for _ in directions
        )
        self.time_in = nn.ModuleList(linear(_TIME_FEATURES, context) for _ in directions)
        self.source_in = nn.ModuleList(
            linear(math.prod(shape), context) for _ in directions if settings.source_mlp
        )
        self.label_in = nn.Embedding(settings.label_rows, context) if settings.labels else None
        self.layout = linear(context, math.prod(sides) * _LAYOUT_CHANNELS)
        self.layout_in = linear(_LAYOUT_CHANNELS, widths[-1], zero=True)
        self.downs = nn.ModuleList(linear(4 * fine, coarse) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(linear(coarse, 4 * fine) for fine, coarse in pairwise(widths))
        upper = [width for width in widths[:-1] for _ in range(settings.depth)]
        in_order = [*upper, *widths[-1:] * (2 * settings.depth + 1), *reversed(upper)]
        self.blocks = nn.ModuleList(ConvolutionBlock(width, context) for width in in_order)

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        way, settings, state = self.directions.index(inputs.direction), self.settings, inputs.state
        source = torch.zeros_like(state) if inputs.condition is None else inputs.dropped(inputs.condition)
        context = self.time_in[way](time_features(inputs.time, _TIME_FEATURES)).expand(len(state), -1)
        if self.source_in:
            context = context + self.source_in[way](source.flatten(1))
        if self.label_in is not None:
            context = context + (
                self.label_in.weight[:1] if inputs.label is None else self.label_in(inputs.label)
            )
        context, blocks = F.silu(context), iter(self.blocks)

        def through(h: Tensor, count: int) -> Tensor:
            for _ in range(count):
                h = next(blocks)(h, context)
            return h

        shown = torch.cat([state, source], dim=1) if settings.source_as_input else state
        h = self.inputs[way](fold(shown.permute(0, 2, 3, 1), settings.patch).contiguous()) + self.places
        skips = []
        for down in self.downs:
            skips.append(through(h, settings.depth))
            h = down(fold(skips[-1], 2))
        h = h + self.layout_in(self.layout(context).reshape(*h.shape[:3], -1))
        h = through(h, 2 * settings.depth + 1)
        for up in reversed(self.ups):
            h = through(unfold(up(h), 2) + skips.pop(), settings.depth)
        output = unfold(self.outputs[way](normalise(h)), settings.patch)
        return NetworkOutput(output.permute(0, 3, 1, 2).contiguous())

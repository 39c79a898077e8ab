"""A residual MLP, cheap enough to sample millions of rows on a CPU."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.networks.base import Network, NetworkInput, NetworkOutput
from bibridge.networks.layers import label_embedding, linear, normalise, time_features, two_layers

_TIME_FEATURES = 64


class MLPBlock(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up, self.down = linear(width, hidden), linear(hidden, width, zero=True)
        self.modulation = linear(width, hidden, zero=True)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        return h + self.down(F.silu(self.up(normalise(h)) + self.modulation(context)))


class ResidualMLP(Network):
    """Maps a state of any shape. The source joins the input, so in sampling all rows share one context."""

    def __init__(
        self, settings: NetworkSettings, shape: Sequence[int], directions: Sequence[Direction]
    ) -> None:
        super().__init__()
        size, width = math.prod(shape), settings.width
        self.directions = list(directions)
        # The two sides of a table have different columns, so each direction has its own way in and out.
        self.inputs = nn.ModuleList(linear(2 * size + 1, width) for _ in directions)
        self.outputs = nn.ModuleList(linear(width, settings.outputs * size, zero=True) for _ in directions)
        self.time_in = nn.ModuleList(two_layers(_TIME_FEATURES, width, width) for _ in directions)
        self.label_in = (
            label_embedding(settings.label_rows, settings.label_features, width) if settings.labels else None
        )
        # A condition changes a cell a little, so the guess starts at the source, which unseen types then keep.
        self.skip = (
            nn.Parameter(torch.ones(len(directions) * size))
            if settings.label_features and settings.output == "endpoint"
            else None
        )
        self.blocks = nn.ModuleList(
            MLPBlock(width, settings.mlp_ratio * width) for _ in range(settings.depth)
        )

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        way, state = self.directions.index(inputs.direction), inputs.state.flatten(1)
        context = self.time_in[way](time_features(inputs.time, _TIME_FEATURES))
        if self.label_in is not None:
            context = context + self.label_in(inputs.label_or_first)
        # The last number tells the null condition from a source at the origin.
        if inputs.condition is None:
            source = state.new_zeros(len(state), state.shape[1] + 1)
        else:
            source = inputs.dropped(F.pad(inputs.condition.flatten(1), (0, 1), value=1.0))
        h = self.inputs[way](torch.cat([state, source], dim=1)) + context
        for block in self.blocks:
            h = block(h, context)
        output = self.outputs[way](h)
        if self.skip is not None:
            output = output + F.pad(
                self.skip.view(-1, state.shape[1])[way] * source[:, :-1], (0, state.shape[1])
            )
        return NetworkOutput(output.unflatten(1, (-1, *inputs.state.shape[2:])))

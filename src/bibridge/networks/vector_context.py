"""The condition of the vector networks (appendix N)."""

import torch
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.networks.base import NetworkInput
from bibridge.networks.layers import label_embedding, time_features, two_layers

_EMBEDDING = 128


class VectorContext(nn.Module):
    """Time, label, direction and source as one vector (B, width). The null condition is a zero source."""

    def __init__(self, settings: NetworkSettings, size: int) -> None:
        super().__init__()
        width = settings.width
        self.time_in = two_layers(_EMBEDDING, width, width)
        self.label_in = label_embedding(max(1, settings.label_rows), settings.label_features, _EMBEDDING)
        self.direction_in = nn.Embedding(len(Direction), _EMBEDDING)
        self.source_in = two_layers(size, width, width)
        self.mix = two_layers(2 * width + 2 * _EMBEDDING, width, width)

    def forward(self, inputs: NetworkInput) -> Tensor:
        source = (
            torch.zeros_like(inputs.state) if inputs.condition is None else inputs.dropped(inputs.condition)
        )
        parts = [
            self.time_in(time_features(inputs.time, _EMBEDDING)),
            self.label_in(inputs.label_or_first),
            self.direction_in.weight[list(Direction).index(inputs.direction), None],
            self.source_in(source),
        ]
        return self.mix(torch.cat([part.expand(len(source), -1) for part in parts], dim=1))

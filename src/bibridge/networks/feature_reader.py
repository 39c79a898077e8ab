"""The way in for a source that a frozen encoder has read."""

from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.networks.layers import linear


class FeatureReader(nn.Module):
    """Gives features the shape of an endpoint, so that any network can take them as its source."""

    def __init__(self, width: int, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape, self.layer = tuple(shape), linear(width, int(np.prod(shape)))

    def forward(self, features: Tensor) -> Tensor:
        return F.silu(self.layer(features)).unflatten(1, self.shape)

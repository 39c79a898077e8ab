"""The transformer for cell states of appendix N."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.networks.base import Network, NetworkInput, NetworkOutput
from bibridge.networks.layers import SelfAttention, feed_forward, linear, modulate, normalise
from bibridge.networks.vector_context import VectorContext


class VectorBlock(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.attention = SelfAttention(settings.width, settings.heads, unit_rms=False)
        self.mlp = feed_forward(settings.width, settings.mlp_ratio)
        self.modulation = linear(settings.width, 6 * settings.width, zero=True)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        """h is (B, T, D), and context is (B, D)."""
        m = self.modulation(context)[:, None].chunk(6, dim=-1)
        h = torch.addcmul(h, m[2], self.attention(modulate(normalise(h), m[0], m[1])))
        return torch.addcmul(h, m[5], self.mlp(modulate(normalise(h), m[3], m[4])))


class VectorDiT(Network):
    """Cuts a (B, size) state into tokens of `patch` numbers. The source acts through the modulation."""

    ranks = (1,)

    @staticmethod
    def tokens(settings: NetworkSettings, shape: Sequence[int]) -> int:
        return -(-shape[0] // settings.patch)

    def __init__(
        self, settings: NetworkSettings, shape: Sequence[int], directions: Sequence[Direction]
    ) -> None:
        super().__init__()
        (self.size,), self.patch, self.outputs = shape, settings.patch, settings.outputs
        width = settings.width
        self.context = VectorContext(settings, self.size)
        self.state_in = linear(self.patch, width)
        self.positions = nn.Parameter(torch.zeros(1, -(-self.size // self.patch), width))
        self.blocks = nn.ModuleList(VectorBlock(settings) for _ in range(settings.depth))
        self.out = nn.Sequential(
            nn.LayerNorm(width), nn.SiLU(), linear(width, self.outputs * self.patch, zero=True)
        )

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        tokens = F.pad(inputs.state, (0, -self.size % self.patch)).unflatten(1, (-1, self.patch))
        h, context = self.state_in(tokens) + self.positions, F.silu(self.context(inputs))
        for block in self.blocks:
            h = block(h, context)
        outputs = [part.flatten(1)[:, : self.size] for part in self.out(h).chunk(self.outputs, dim=-1)]
        return NetworkOutput(torch.cat(outputs, dim=1))

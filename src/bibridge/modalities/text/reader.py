"""From a caption's endpoint to the vector that tells a network what to draw."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.modalities.text.packing import Packing
from bibridge.networks.layers import linear, normalise
from bibridge.runtime.devices import full_precision

_HEADS = 4
# AdamW moves a weight by about the learning rate a step, which is too slow for an embedding.
_EMBEDDING_GAIN = 8.0
_IGNORED = -1e4


class _Block(nn.Module):
    """Lets each word see the others, so that a colour is bound to its thing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.out = linear(width, 3 * width), linear(width, width, zero=True)
        self.up, self.down = linear(width, 2 * width), linear(2 * width, width, zero=True)

    def forward(self, h: Tensor, presence: Tensor) -> Tensor:
        q, k, v = self.qkv(normalise(h)).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        logits = q @ k.mT * q.shape[-1] ** -0.5 + presence.log().clamp(min=_IGNORED)[:, None, None]
        h = h + self.out((logits.softmax(-1).to(v.dtype) @ v).transpose(1, 2).flatten(2))
        return h + self.down(F.silu(self.up(normalise(h))))


class PromptReader(nn.Module):
    table: Tensor

    def __init__(self, packing: Packing, table: Tensor, counts: Tensor, outputs: int, features: int) -> None:
        """`table` (V, packing.width) has each token's vector, and `features` is the width of any encoder's."""
        super().__init__()
        self.packing, width = packing, _HEADS * max(1, outputs // 2 // _HEADS)
        self.register_buffer("table", F.normalize(table.float(), dim=1))
        # A token that training never sees then says nothing.
        self.embeddings = nn.Parameter(0.05 * torch.randn(len(table), width) * (counts.cpu() > 0)[:, None])
        self.positions = nn.Parameter(torch.zeros(packing.length, width))
        self.blocks = nn.ModuleList([_Block(width)])
        self.output = linear(width, outputs)
        self.features_in = linear(features, outputs) if features else None

    def forward(self, endpoints: Tensor, features: Tensor | None) -> Tensor:
        """(B, ...) -> (B, outputs)"""
        with full_precision(endpoints.device):
            vectors = self.packing.unpack(endpoints.float()) / self.packing.width**0.5
            h, presence = self.positions, vectors.norm(dim=-1).clamp(max=1)
            # Matching pursuit: an edit blends two tokens at a place (Eq. 42), and training has only single ones.
            for _ in range(1 if self.training else 2):
                shares, ids = (vectors @ self.table.T).max(-1)
                h = h + shares[..., None] * F.embedding(ids, self.embeddings)
                vectors = vectors - shares[..., None] * self.table[ids]
        h = self.blocks[0](_EMBEDDING_GAIN * h, presence)
        read = self.output(
            (h * presence[..., None]).sum(1) / presence.sum(1, keepdim=True).clamp(min=1).sqrt()
        )
        return read if self.features_in is None or features is None else read + self.features_in(features)

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Under fine-tuning the vocabulary may have grown, and a new token starts with no meaning."""
        if new := len(self.table) - len(weights[f"{prefix}table"]):
            weights[f"{prefix}table"] = self.table
            weights[f"{prefix}embeddings"] = F.pad(weights[f"{prefix}embeddings"], (0, 0, 0, new))
        super()._load_from_state_dict(weights, prefix, *rest)

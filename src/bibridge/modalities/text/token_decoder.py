"""From a noisy vector back to its token (appendix H.2)."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LOGITS_PER_PASS = 2**24


class TokenDecoder(nn.Module):
    """One MLP for all positions, on the direction of each vector."""

    def __init__(self, width: int, hidden: int, vocabulary: int) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(width, hidden),
            nn.GELU(),
            nn.Linear(hidden, hidden),
            nn.GELU(),
            nn.Linear(hidden, vocabulary),
        )

    @classmethod
    def nearest(cls, table: Tensor) -> Self:
        """Weights that pick the row of `table` (V, width) with the largest cosine, with no training.

        GELU(x) - GELU(-x) = x, so two hidden units carry one coordinate through unchanged.
        """
        width = table.shape[1]
        split = torch.cat([torch.eye(width), -torch.eye(width)])
        weights = {0: split, 2: split @ split.T, 4: F.normalize(table.float(), dim=1) @ split.T}
        tensors = {f"net.{index}.weight": weight for index, weight in weights.items()}
        tensors |= {f"net.{index}.bias": torch.zeros(len(weight)) for index, weight in weights.items()}
        return cls.from_tensors(tensors)

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        hidden, width = tensors["net.0.weight"].shape
        with torch.device("meta"):
            decoder = cls(width, hidden, len(tensors["net.4.weight"]))
        decoder.load_state_dict(tensors, assign=True)
        return decoder

    def extended(self, rows: Tensor, trained: bool) -> Self:
        """With a logit for each of the new table `rows` (N, width), and the old logits as they were."""
        tensors = self.state_dict()
        nearest = None if trained else self.nearest(rows).state_dict()
        for name in ("net.4.weight", "net.4.bias"):
            old = tensors[name]
            # The mean of the old logits is never the largest, so a trained decoder reads as it did.
            new = nearest[name] if nearest else old.mean(0).expand(len(rows), *old.shape[1:])
            tensors[name] = torch.cat([old, new.to(old)])
        return self.from_tensors(tensors)

    @property
    def vocabulary(self) -> int:
        return self.net[-1].out_features  # type: ignore[return-value]

    def forward(self, vectors: Tensor) -> Tensor:
        """(..., width) -> (..., V) logits"""
        return self.net(F.normalize(vectors, dim=-1))

    @torch.no_grad()
    def read(self, vectors: Tensor) -> Tensor:
        """(N, width) -> (N,) token ids, a few rows at a time since a vocabulary can be huge."""
        passes = vectors.split(max(1, _LOGITS_PER_PASS // self.vocabulary))
        return torch.cat([self(rows).argmax(-1) for rows in passes])

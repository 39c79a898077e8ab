"""What every network takes and returns."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from bibridge.process.direction import Direction


@dataclass(frozen=True)
class NetworkInput:
    state: Tensor
    """(B, ...)"""
    time: Tensor
    """(B,), or (1,) when the rows share it. float32 whatever the precision of the rest."""
    direction: Direction
    condition: Tensor | None = None
    """The source, shaped like the state. None is the null condition for every row."""
    keep: Tensor | None = None
    """(B,) bool: False gives that row the null condition. None keeps all."""
    label: Tensor | None = None
    """(B,) or (1,) int64. None is label 0."""
    align: bool = False
    """Whether to return the REPA projection too."""

    def dropped(self, features: Tensor) -> Tensor:
        """Features (B, ...) of the condition, zeroed for the rows that do not keep it."""
        if self.keep is None:
            return features
        return features * self.keep.reshape(-1, *[1] * (features.ndim - 1))


class NetworkOutput(NamedTuple):
    output: Tensor
    """Shaped like the state, with twice the channels if the settings ask for an endpoint."""
    aligned: Tensor | None = None
    """(B, patches, feature width), to compare with a pretrained encoder's features."""

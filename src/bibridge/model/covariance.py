"""How the coordinates of endpoints vary together."""

from typing import Self

import torch
from torch import Tensor, nn

_AXES = 256
_LEAST_VARIANCE = 1e-2


class Covariance(nn.Module):
    """The leading principal axes (size, K) with their variances, and one more variance for all the rest."""

    axes: Tensor
    variances: Tensor

    def __init__(self, axes: Tensor, variances: Tensor, persistent: bool = True) -> None:
        super().__init__()
        self.register_buffer("axes", axes, persistent)
        self.register_buffer("variances", variances, persistent)

    @classmethod
    def fit(cls, endpoints: Tensor) -> Self:
        """(N, ...), taken to have mean zero."""
        rows = endpoints.flatten(1)
        _, singular_values, directions = torch.linalg.svd(rows, full_matrices=False)
        variances, kept = singular_values**2 / len(rows), min(_AXES, *rows.shape)
        rest = variances[kept:].sum() / max(1, rows.shape[1] - kept)
        floor = rest.clamp(min=_LEAST_VARIANCE)
        return cls(
            directions[:kept].T.contiguous(), torch.cat([variances[:kept].clamp(min=floor), floor[None]])
        )

    def denoise(self, noisy: Tensor, precision: Tensor) -> Tensor:
        """The Wiener filter of (B, ...) under white noise of the given precision (B or 1, ...)."""
        ratios = self.variances * precision.reshape(-1, 1)
        gains, rows = ratios / (1 + ratios), noisy.flatten(1)
        along_axes = (rows @ self.axes) * (gains[:, :-1] - gains[:, -1:])
        return (gains[:, -1:] * rows + along_axes @ self.axes.T).view_as(noisy)

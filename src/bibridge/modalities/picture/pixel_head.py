"""The head for pictures whose endpoints are their pixels."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from bibridge.model.heads import Head, Reading
from bibridge.networks.convolutions import as_cells, unfold
from bibridge.runtime.devices import full_precision

_LOG_NOISE_KNOTS = (-4, 5)
# AdamW moves a weight by about the learning rate a step, and the errors span orders of magnitude.
_SCALE_GAIN = 8.0
_SMALL_ERROR = 1e-5
_VARIANCE_WEIGHT = 0.02
_LEAST_PRECISION = 1e-6


def cosine_basis(size: int) -> Tensor:
    """(frequencies, places): the orthonormal DCT-II."""
    steps = torch.arange(size, dtype=torch.float32)
    return (
        torch.cos(steps[:, None] * (2 * steps + 1) * (math.pi / (2 * size)))
        * ((1 + (steps[:, None] > 0)) / size).sqrt()
    )


class PixelHead(Head):
    """A Wiener filter that the network steers: its log variances are of the cosine components of each cell of pixels.

    So a smooth region takes its colour from the state without its speckle. At the source, where the state says
    nothing, they are those of each pixel's error instead.
    """

    name = "pixels"
    basis: Tensor
    usual: Tensor

    def __init__(self, channels: int, cell: int) -> None:
        super().__init__()
        self.cell, (lowest, highest) = cell, _LOG_NOISE_KNOTS
        self.log_scales = nn.Parameter(torch.full((highest - lowest + 1,), -1 / _SCALE_GAIN))
        basis = torch.kron(torch.kron(cosine_basis(cell), cosine_basis(cell)), cosine_basis(channels))
        down, across, colour = torch.cartesian_prod(*map(torch.arange, (cell, cell, channels))).T
        # Where learning starts from: pictures have little power in fine detail, and little in hue.
        usual = math.log(len(basis)) - 1 - 3.5 * (down + across).log1p() - 2 * (colour > 0)
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("usual", usual, persistent=False)

    def expected(self, reading: Reading) -> Tensor:
        guess, log_variance, seen = reading
        if log_variance is None:
            return super().expected(reading)
        cells = partial(as_cells, patch=self.cell, multiple=self.cell)
        with full_precision(guess.device):
            trust = torch.sigmoid(cells(log_variance) + self.usual + seen.precision.log())
            taken = unfold((cells(seen.noisy - guess) @ self.basis.T * trust) @ self.basis, self.cell)
        return guess + taken[:, : guess.shape[2], : guess.shape[3]].permute(0, 3, 1, 2)

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        return self.losses_where(reading, target, None)

    def losses_where(self, reading: Reading, target: Tensor, valid: Tensor | None) -> Tensor:
        """(B,), over the pixels that are `valid` (B, 1 or C, H, W)."""

        def mean(values: Tensor) -> Tensor:
            if valid is None:
                return values.mean((1, 2, 3))
            return (values * valid).mean((1, 2, 3)) / valid.float().mean((1, 2, 3)).clamp(min=1e-6)

        # Not self.expected, which under FSDP would put the weights away before the scale is read.
        errors = (PixelHead.expected(self, reading) - target).square()
        # It is least where the scale is the root of the level's mean squared error, which weighs the levels alike.
        # The root of each picture's own error would learn medians, and lose the rarer kinds of picture.
        scale = self._scale(reading.seen.log_noise)
        losses = ((mean(errors) + _SMALL_ERROR) / scale + scale) / 2
        at_source = reading.seen.precision.flatten() < _LEAST_PRECISION
        if reading.log_variance is None or (at_source.is_cpu and not at_source.any()):
            return losses
        log_variance = reading.log_variance.clamp(min=-12)
        misfit = mean((errors.detach() + _SMALL_ERROR) * torch.exp(-log_variance) + log_variance)
        # Only its gradient counts, so that the loss that is logged stays the error.
        return losses + _VARIANCE_WEIGHT * at_source * (misfit - misfit.detach())

    def _scale(self, log_noise: Tensor) -> Tensor:
        """(B,), between those of the whole log noise levels on either side."""
        knots = torch.arange(len(self.log_scales), device=self.log_scales.device) + _LOG_NOISE_KNOTS[0]
        levels = log_noise.clamp(*_LOG_NOISE_KNOTS).float().to(knots.device).reshape(-1, 1)
        return (_SCALE_GAIN * ((1 - (levels - knots).abs()).clamp(min=0) * self.log_scales).sum(1)).exp()

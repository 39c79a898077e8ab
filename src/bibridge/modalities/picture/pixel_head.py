"""The head for pictures whose endpoints are their pixels."""

import torch
from torch import Tensor, nn

from bibridge.model.heads import Head, Reading

_LOG_NOISE_KNOTS = (-4, 5)
# AdamW moves a weight by about the learning rate a step, and the errors span orders of magnitude.
_SCALE_GAIN = 8.0
_SMALL_ERROR = 1e-5
_VARIANCE_WEIGHT = 0.02
_LEAST_PRECISION = 1e-6


class PixelHead(Head):
    """At the source, where the state says nothing, the log variance is that of each pixel's error."""

    name = "pixels"

    def __init__(self) -> None:
        super().__init__()
        lowest, highest = _LOG_NOISE_KNOTS
        self.log_scales = nn.Parameter(torch.full((highest - lowest + 1,), -1 / _SCALE_GAIN))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        return self.losses_where(reading, target, None)

    def losses_where(self, reading: Reading, target: Tensor, valid: Tensor | None) -> Tensor:
        """(B,), over the pixels that are `valid` (B, 1 or C, H, W)."""

        def mean(values: Tensor) -> Tensor:
            if valid is None:
                return values.mean((1, 2, 3))
            return (values * valid).mean((1, 2, 3)) / valid.float().mean((1, 2, 3)).clamp(min=1e-6)

        errors = (self.expected(reading) - target).square()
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

"""The head for pictures whose endpoints are their pixels."""

import torch
from torch import Tensor

from bibridge.model.heads import Head, Reading

_SMALL_ERROR = 1e-5
_VARIANCE_WEIGHT = 0.02
_LEAST_PRECISION = 1e-6


class PixelHead(Head):
    """At the source, where the state says nothing, the log variance is that of each pixel's error."""

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        return self.losses_where(reading, target, None)

    def losses_where(self, reading: Reading, target: Tensor, valid: Tensor | None) -> Tensor:
        """(B,), over the pixels that are `valid` (B, 1 or C, H, W)."""

        def mean(values: Tensor) -> Tensor:
            if valid is None:
                return values.mean((1, 2, 3))
            return (values * valid).mean((1, 2, 3)) / valid.float().mean((1, 2, 3)).clamp(min=1e-6)

        errors = (self.expected(reading) - target).square()
        # The root weighs the noise levels alike, whatever the spectrum of the pictures.
        losses = (mean(errors) + _SMALL_ERROR).sqrt()
        at_source = reading.seen.precision.flatten() < _LEAST_PRECISION
        if reading.log_variance is None or (at_source.is_cpu and not at_source.any()):
            return losses
        log_variance = reading.log_variance.clamp(min=-12)
        misfit = mean((errors.detach() + _SMALL_ERROR) * torch.exp(-log_variance) + log_variance)
        # Only its gradient counts, so that the loss that is logged stays the error.
        return losses + _VARIANCE_WEIGHT * at_source * (misfit - misfit.detach())

"""Where float64 coefficients meet states.

Times and everything computed from them stay in float64, since float32 is off by 2.4% at the paper's time
margin. Some devices have no float64, so they are on the CPU unless the state is on CUDA.
"""

from torch import Tensor


def per_row(coefficient: Tensor, like: Tensor) -> Tensor:
    """A coefficient of shape () or (B,), ready to multiply `like` of shape (B, ...)."""
    return coefficient.to(like.dtype).to(like.device).reshape(-1, *[1] * (like.ndim - 1))

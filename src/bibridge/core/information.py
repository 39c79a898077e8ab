"""Theorem 3 for scalar Gaussian endpoints, where it has a closed form (appendix E)."""

from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.transport import BrownianBridge


def gaussian_information(bridge: BrownianBridge, t: Tensor, correlation: float) -> Tensor:
    """I(X_t; X_1) in nats, for unit Gaussian endpoints with that correlation (Eqs. 27 and 32).

    A correlation of 0 is the noise-to-data bridge.
    """
    a, b, eta = bridge.mixture(t, Direction.FORWARD)
    unexplained = a**2 * (1 - correlation**2) + eta**2  # Eq. 33
    return ((a * correlation + b) ** 2 / unexplained).log1p() / 2

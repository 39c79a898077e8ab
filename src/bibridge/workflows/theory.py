"""Theorem 3 in plain numbers."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from bibridge.config.presets import Overrides, load_recipe
from bibridge.core.information import gaussian_information
from bibridge.core.transport import BrownianBridge
from bibridge.model.transports import build_schedule
from bibridge.runtime.errors import BibridgeError


def mutual_information(
    t: ArrayLike, correlation: float, *, recipe: str | Path = "paper-l", set: Overrides = ()
) -> np.ndarray:
    """I(X_t; X_1) in nats at the times `t`, for unit Gaussian endpoints and the recipe's schedule (appendix E).

    A correlation of 0 gives the curve of the noise-to-data bridge.
    """
    times = torch.tensor(np.asarray(t, dtype=np.float64))
    if not (-1 <= correlation <= 1 and ((times >= 0) & (times <= 1)).all()):
        raise BibridgeError("The times must lie between 0 and 1, and the correlation between -1 and 1.")
    bridge = BrownianBridge(build_schedule(load_recipe(recipe, set).transport))
    return gaussian_information(bridge, times, correlation).numpy()

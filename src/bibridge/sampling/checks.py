"""What keeps a bad result from passing in silence: too few steps, sources out of range, and overflow."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.integrate import trace
from bibridge.core.noise import SeededNoise
from bibridge.core.steppers import stepper_for
from bibridge.core.transport import BrownianBridge, Transport
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, some_of, warn

# Endpoints have about unit variance. An error of this size shows as speckles in a picture.
_VISIBLE_ERROR = 0.15
_PLENTY_OF_STEPS = 100
# A source is far out beyond this multiple of the largest training value, but never within 10 deviations.
_FAR_MULTIPLE, _NEAREST_FAR = 2, 10
_FAR_WITHOUT_RECORD = 100
_MOST_OUTLIERS = 4
"""More far rows than this, where they are also the majority, are data in other units."""


def warn_of_few_steps(transport: Transport, sampler: str, steps: int) -> None:
    """The other samplers land on the predicted target in any number of steps."""
    inexact = isinstance(transport, BrownianBridge) and sampler in ("euler", "probability-flow")
    if inexact and steps < _PLENTY_OF_STEPS and _error_of_sampler(transport, sampler, steps) > _VISIBLE_ERROR:
        warn(
            f"{steps} steps are too few for the sampler {sampler}, whose results may be noisy or distorted. "
            "Raise --steps, or use --sampler multistep, which needs few."
        )


@lru_cache(maxsize=32)
def _error_of_sampler(transport: Transport, sampler: str, steps: int) -> float:
    """How far it ends from a target that it is told exactly, from a source one deviation away."""
    source, grid = torch.ones(1, 1024), transport.uniform_grid(Direction.FORWARD, steps)
    noise, stepper = SeededNoise(0, torch.arange(1)), stepper_for(transport, sampler)
    states = trace(lambda state, *_: torch.zeros_like(state), source, grid, stepper, noise, source)
    return float(deque(states, maxlen=1)[0].square().mean().sqrt())


def check_sources(
    model: BridgeModel, endpoints: Tensor, direction: Direction, ids: Sequence[str] | None
) -> None:
    """Refuse rows of `endpoints` (rows, ...) that overflow or are in other units, and warn of outliers."""
    if not endpoints.numel():
        return
    flat = endpoints.flatten(1)
    sizes = torch.maximum(flat.amax(1), -flat.amin(1))

    def named(rows: Tensor) -> str:
        places = rows.nonzero()[:, 0].tolist()
        names = some_of(ids[row] if ids else f"row {row + 1}" for row in places)
        return f"{len(places):,} of the {len(sizes):,} inputs ({names})"

    cure = "Check their units, and look for a number that stands for a missing value."
    # A network squares its input.
    if (overflowing := ~sizes.float().square().isfinite()).any():
        raise BibridgeError(f"{named(overflowing)} have values too large to compute with. {cure}")
    reach = model.history.get("largest_values")
    far = max(_NEAREST_FAR, _FAR_MULTIPLE * direction.order(*reach)[0]) if reach else _FAR_WITHOUT_RECORD
    if far_rows := int((sizes > far).sum()):
        message = (
            f"{named(sizes > far)} lie far outside the range of the training data, by up to "
            f"{float(sizes.max()):.3g} standard deviations, so their results cannot be trusted. {cure}"
        )
        if far_rows > max(_MOST_OUTLIERS, len(sizes) / 2):
            raise BibridgeError(message)
        warn(message)


def finite(results: Tensor) -> Tensor:
    if not results.isfinite().all():
        raise BibridgeError(
            "The model's samples are not finite. Lower --guidance, sample in more steps, or train it longer."
        )
    return results

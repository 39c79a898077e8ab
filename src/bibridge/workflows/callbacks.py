"""A user's own code, called after each step of training."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from bibridge.model.bridge_model import BridgeModel
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError
from bibridge.training.checkpoints import RunProgress


@dataclass
class TrainingStep:
    """What a callback is given."""

    step: int
    """How many have been taken, over all the times that the run was started."""
    seconds: float
    progress: float
    """The share of the budget that is spent."""
    losses: dict[str, float]
    pipeline: Pipeline
    """The model as it stands, with the averaged weights. Under FSDP they are not at hand, so it cannot sample."""
    _stopping: bool = field(default=False, init=False, repr=False)

    def stop(self) -> None:
        """Save and end the run after this step. The same call to `train` would go on from there."""
        self._stopping = True


Callback = Callable[[TrainingStep], object]


def calling(callbacks: Callback | Iterable[Callback]) -> Callable[..., bool] | None:
    """The trainer's hook for them."""
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for callback in listed:
        if not callable(callback):
            raise BibridgeError(
                f"A callback must be a function of one TrainingStep, and {callback!r} is not."
            )

    def after_step(model: BridgeModel, progress: RunProgress, spent: float, losses: dict[str, float]) -> bool:
        step = TrainingStep(progress.step, progress.seconds, spent, dict(losses), Pipeline(model))
        for callback in listed:
            callback(step)
        return step._stopping

    return after_step if listed else None

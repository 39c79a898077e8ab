"""The whole job of distilling: from a model and its data to one that samples in a few evaluations."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.keywords import DistillKeywords
from bibridge.model.origin import Origin
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.signatures import entry_point
from bibridge.training.distilling import require_teacher
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Hooks
from bibridge.workflows.callbacks import Callback, calling
from bibridge.workflows.fine_tuning_recipe import fine_tuning_recipe
from bibridge.workflows.job import Job
from bibridge.workflows.run_origin import origin_of
from bibridge.workflows.train import run_training

_LEAST_MINUTES, _MINUTES_WITHOUT_RECORD = 0.5, 30
# The student learns from its teacher alone, which stays as it is.
_PINNED = {"repa.weight": 0.0, "train.fsdp": False, "train.grow_codecs": False}
# Its goals are drawn anew at every step, so it cannot overfit them, and validating often would only cost time.
_SUGGESTED = {"train.patience": None, "train.validate_every": 2_000, "train.cooldown": 0.7}


@entry_point
def distill(
    data: Any = None,
    *,
    model: str | Path | Pipeline | None = None,
    out: str | Path,
    callbacks: Callback | Iterable[Callback] = (),
    **flags: Unpack[DistillKeywords],
) -> Pipeline:
    """Write to the folder `out` a copy of `model` that samples well with steps=1, 2 or 4, and return it.

    `data` is what the model was trained on, or more of its kind, and is read as `train` reads it.
    The budget is `steps` or `minutes`, and by default as long as the model trained. The same call again resumes.
    The model's own guidance is folded in, or the one that `set` gives as "sampling.guidance".
    """
    hooks, folder = Hooks(after_step=calling(callbacks)), RunFolder(Path(out).expanduser())
    if (origin := origin_of(folder, model, is_teacher=True)) is None:
        raise BibridgeError("Give the model to distil, as --model.")
    require_teacher(origin.model, origin.name)
    return run_training(data, flags, folder, origin, hooks, partial(_distilling_recipe, origin))


def _distilling_recipe(origin: Origin, job: Job) -> Recipe:
    """That of fine-tuning, but with the teacher's own way to sample, to split its data and to disturb its sources."""
    if clashes := sorted(job.asked.keys() & _PINNED.keys()):
        raise BibridgeError(f"Distilling has no use for {', '.join(clashes)}. Leave that out.")
    history, inheritance = origin.model.history, job.task.inheritance(origin, job.data)
    own = flatten(history.get("recipe", {}))
    suggested = _SUGGESTED | flatten({"sampling": origin.model.config.sampling.model_dump()})
    suggested |= {
        key: own[key] for key in ("data.validation_share", "train.jitter", "train.seed") if key in own
    }
    if own.get("finish.share"):
        suggested["finish.share"] = 1.0  # The squared error alone would blur a sharp teacher.
    if not job.asked.keys() & {"train.steps", "train.minutes"}:
        suggested["train.minutes"] = max(
            _LEAST_MINUTES, round(history.get("minutes", _MINUTES_WITHOUT_RECORD), 1)
        )
    inheritance = replace(inheritance, suggested=suggested, pinned=inheritance.pinned | _PINNED)
    return fine_tuning_recipe(origin, inheritance, job)

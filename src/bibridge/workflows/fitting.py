"""Training one model in one folder, for `train`, `distill` and each method of `compare`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bibridge.config.presets import changed
from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.model.bridge_model import BridgeModel, ModelConfig
from bibridge.model.origin import Origin
from bibridge.runtime.devices import seeded
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.processes import Processes
from bibridge.tasks.task import Dataset, Task
from bibridge.training.distilling import with_student
from bibridge.training.run_folder import RunFolder
from bibridge.training.trackers import require_tracker
from bibridge.training.trainer import Hooks, Trainer
from bibridge.workflows.job import Job

_DEFAULT_PASSES = 100
_ROWS_FOR_RANGE, _ROWS_FOR_STAGES = 8192, 256
_DEFAULT_STEPS = {"cuda": (1_000, 30_000), "other": (1_000, 6_000)}
_FINE_TUNING_STEPS = {"cuda": (300, 10_000), "other": (300, 2_000)}


@contextmanager
def begun(
    folder: RunFolder,
    recipe: Recipe,
    processes: Processes,
    preset: str | None,
    origin: Origin | None = None,
) -> Iterator[None]:
    """Hold the folder's lock, with the settings checked against the run that is being resumed."""
    require_tracker(recipe.train.tracker)
    with processes.locking(folder.root):
        processes.on_main(lambda: folder.begin(recipe, preset, origin))
        yield


def fit(
    job: Job,
    dataset: Dataset,
    data: TrainingData,
    recipe: Recipe,
    folder: RunFolder,
    hooks: Hooks,
    origin: Origin | None = None,
) -> BridgeModel:
    """Within `begun`. `hooks` are the user's, and the data set adds its own."""
    hooks = replace(hooks, preview=dataset.preview(data, folder.progress), calibration=dataset.calibration)
    processes = job.processes
    if recipe.train.batch_size < processes.count:
        raise BibridgeError(
            f"train.batch_size ({recipe.train.batch_size}) must be at least the number of processes."
        )
    if origin:
        _require_head_for_features(origin, data)
    else:
        recipe = changed(recipe, {"network": data.network})
    processes.on_main(lambda: folder.bind_data(data))
    if recipe.train.patience and data.validation is None:
        warn("There is nothing to validate on, so the run cannot stop early and may overfit.")
    if not (recipe.train.steps or recipe.train.minutes):
        recipe = changed(recipe, {"train.steps": _default_steps(data, recipe, processes, origin is not None)})
    with seeded(recipe.train.seed):
        model = _first_model(job.task, data, recipe, processes, origin)
    return Trainer(model, data, recipe, folder, processes, hooks).run()


def _first_model(
    task: Task, data: TrainingData, recipe: Recipe, processes: Processes, origin: Origin | None
) -> BridgeModel:
    if origin and origin.is_teacher:
        rows = data.train.take(
            np.arange(min(recipe.train.micro_batch or recipe.train.batch_size, _ROWS_FOR_STAGES))
        )
        return with_student(origin.model, recipe, rows.to(processes.device), origin.name)
    history = data.facts | _largest_values(data) | (origin.facts if origin else {})
    model = BridgeModel(
        ModelConfig.of(recipe), data.codecs, task.model_task, history | {"recipe": recipe.recorded()}
    )
    if origin:
        model.predictor.inherit(origin.model.predictor)
    return model


def _largest_values(data: TrainingData) -> dict[str, list[float]]:
    """Of each side's endpoints, where both are rows of numbers, so that a source far beyond them is noticed."""
    if any(len(codec.shape) > 1 for codec in data.codecs):
        return {}
    batch = data.train.take(np.arange(min(len(data.train), _ROWS_FOR_RANGE)))
    sides = zip(data.codecs, (batch.x0, batch.x1), strict=True)
    endpoints = (codec.endpoint(rows.to(codec.device)) for codec, rows in sides)
    return {"largest_values": [round(float(side.abs().max()), 1) for side in endpoints]}


def _require_head_for_features(origin: Origin, data: TrainingData) -> None:
    width, own = data.network.get("repa_width"), origin.model.config.network.repa_width
    if width and width != own:
        raise BibridgeError(
            f"The REPA features are {width} wide, and {origin.name} has "
            f"{f'a head for {own}' if own else 'no head for them'}. Set repa.weight to 0."
        )


def _default_steps(data: TrainingData, recipe: Recipe, processes: Processes, fine_tuning: bool) -> int:
    bounds = _FINE_TUNING_STEPS if fine_tuning else _DEFAULT_STEPS
    fewest, most = bounds.get(processes.device.type, bounds["other"])
    if fine_tuning and recipe.train.patience and data.validation is not None:
        return most  # The run stops by itself.
    return min(most, max(fewest, _DEFAULT_PASSES * len(data.train) // recipe.train.batch_size))

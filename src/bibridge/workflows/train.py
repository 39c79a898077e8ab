"""The whole job of training: from the user's data to a model folder."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from bibridge.config.presets import CHANGED_DEFAULTS, Overrides, own_settings, written_settings
from bibridge.config.recipe import Recipe
from bibridge.model.origin import Origin
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.processes import Processes
from bibridge.runtime.shortages import memory_explained
from bibridge.tasks.task import Workspace
from bibridge.training.objective import ExtraLoss
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Hooks
from bibridge.workflows.callbacks import Callback, calling
from bibridge.workflows.fine_tuning_recipe import continuing, fine_tuning_recipe
from bibridge.workflows.fitting import begun, fit
from bibridge.workflows.job import Job, apart_from, with_training

_OWN_ARGUMENTS = (
    *("data", "out", "from_model", "recipe", "steps", "minutes", "seed", "checkpoint_every", "set", "device"),
    *("task", "callbacks", "extra_loss", "live", "workers"),
)


@memory_explained()
def train(
    data: Any = None,
    out: str | Path | None = None,
    *,
    from_model: str | Path | None = None,
    recipe: str | Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    checkpoint_every: int | None = None,
    set: Overrides = (),
    device: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
    time_key: str | None = None,
    from_time: str | float | None = None,
    to_time: str | float | None = None,
    times: str | Iterable[str | float] | None = None,
    clone_key: str | None = None,
    within: str | None = None,
    growth: str | None = None,
    label_key: str | None = None,
    rep: str | None = None,
    source: Any = None,
    target: Any = None,
    id_column: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    side_by_side: bool | None = None,
    task: str | None = None,
    callbacks: Callback | Iterable[Callback] = (),
    extra_loss: ExtraLoss | None = None,
    live: bool = False,
    workers: int | None = None,
) -> Pipeline:
    """Train a bridge on `data`, write it to the folder `out`, and return it. The same call again resumes.

    `data` is captioned images, a store, one of the authors' encoded folders, cells (an AnnData or its file),
    `Pairs`, or whatever a plug-in's task reads. `task` names the task, where it is not to be guessed.
    For two tables, `source` and `target` name slots of `data`, or are files, arrays or DataFrames themselves.
    For paired pictures they name two folders or two columns, or `side_by_side` says that each file holds both.
    `live` reads a data set in Python anew at every step, with its random augmentation, in `workers` processes.
    `recipe` names a preset or a TOML file; without one, the settings suit the data and the machine.
    `set` changes single settings, as {"train.batch_size": 32} or ["train.batch_size=32"].
    The budget is `steps` or `minutes`.
    `from_model` (--from) is a model to fine-tune: a folder, a hub id or "emoji". It is left as it is, and its
    codecs, transport and network carry over.

    Each of the `callbacks` is given a `TrainingStep` after every step, and `extra_loss` is given a `Prediction`
    for each direction and returns a term to add. See docs/extending.md.
    """
    flags = apart_from(locals(), *_OWN_ARGUMENTS)
    if out is None:
        raise BibridgeError("Give `out`, the folder for the model.")
    after_step = calling(callbacks)
    overrides = with_training(set, steps=steps, minutes=minutes, seed=seed, checkpoint_every=checkpoint_every)
    overrides = with_training(overrides, live=live or None, workers=workers)
    folder, processes = RunFolder(Path(out).expanduser()), Processes(device)
    origin = None if from_model is None else Origin.opened(from_model, folder.root)
    job = Job.of(data, flags, recipe, overrides, task, lambda claiming: continuing(origin, claiming()))
    require_resumable(job, folder, origin)
    preset, settings = _recipe_of(job, folder, processes.device, origin)
    return run_training(job, settings, preset, folder, processes, origin, Hooks(None, extra_loss, after_step))


def require_resumable(job: Job, folder: RunFolder, origin: Origin | None) -> None:
    folder.require_usable()
    job.require_same_task(folder.root, folder.root)
    folder.require_origin(origin.identity if origin else None)


def run_training(
    job: Job,
    settings: Recipe,
    preset: str | None,
    folder: RunFolder,
    processes: Processes,
    origin: Origin | None,
    hooks: Hooks,
) -> Pipeline:
    """`hooks` are the user's, and the task adds its preview."""
    dataset = job.task.open(job.request(processes, origin), settings)
    with begun(folder, dataset.recipe, processes, preset, origin, job.recipe_name):
        is_fresh = processes.on_main(lambda: not folder.has_checkpoint)
        pairs = dataset.pairs(dataset.recipe, Workspace(folder.state, is_fresh))
        hooks = replace(hooks, preview=dataset.preview(pairs, folder.progress))
        return Pipeline(fit(job.task, pairs, dataset.recipe, folder, processes, hooks, origin))


def _recipe_of(
    job: Job, folder: RunFolder, device: torch.device, origin: Origin | None
) -> tuple[str | None, Recipe]:
    """With the preset that was chosen for the run, which keeps it when it moves to another machine."""
    chosen, earlier = own_settings(job.recipe_name, job.overrides), folder.header().get("preset")
    if origin is None:
        preset = earlier or job.task.training_preset(device, job.data, job.overrides)
        return None if job.recipe_name else preset, job.recipe(
            preset, folder.earlier_defaults(chosen, job.recipe_name)
        )
    machine = earlier or ("gpu" if device.type == "cuda" else "laptop")
    written = written_settings(job.recipe_name, job.overrides)
    asked = {key: value for key, value in written.items() if key in chosen or key not in CHANGED_DEFAULTS}
    return machine, fine_tuning_recipe(
        origin, job.task.inheritance(origin, job.data), asked, machine == "gpu"
    )

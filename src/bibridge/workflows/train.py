"""The whole job of training: from the user's data to a model folder."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from bibridge.config.presets import Overrides
from bibridge.config.recipe import Recipe
from bibridge.model.origin import Origin
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.processes import Processes
from bibridge.runtime.shortages import memory_explained
from bibridge.runtime.signatures import with_shared_keywords
from bibridge.tasks.task import Workspace
from bibridge.training.objective import ExtraLoss
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Hooks
from bibridge.workflows.callbacks import Callback, calling
from bibridge.workflows.fine_tuning_recipe import continuing, fine_tuning_recipe
from bibridge.workflows.fitting import begun, fit
from bibridge.workflows.job import Job, with_training
from bibridge.workflows.keywords import DataKeywords
from bibridge.workflows.run_origin import origin_of


@memory_explained()
@with_shared_keywords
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
    task: str | None = None,
    callbacks: Callback | Iterable[Callback] = (),
    extra_loss: ExtraLoss | None = None,
    live: bool = False,
    workers: int | None = None,
    **flags: Unpack[DataKeywords],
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
    codecs, transport and network carry over. The run keeps a copy, so resuming does not need it.

    Each of the `callbacks` is given a `TrainingStep` after every step, and `extra_loss` is given a `Prediction`
    for each direction and returns a term to add. See docs/extending.md.
    """
    if out is None:
        raise BibridgeError("Give `out`, the folder for the model.")
    after_step = calling(callbacks)
    overrides = with_training(set, steps=steps, minutes=minutes, seed=seed, checkpoint_every=checkpoint_every)
    overrides = with_training(overrides, live=live or None, workers=workers)
    folder, processes = RunFolder(Path(out).expanduser()), Processes(device)
    folder.require_usable()
    origin = origin_of(folder, from_model)
    job = Job.of(data, flags, recipe, overrides, task, lambda claiming: continuing(origin, claiming()))
    job.require_same_task(folder.root, folder.root)
    if folder.has_checkpoint:
        settings = folder.recipe(job.named_preset, job.asked)
    elif origin:
        settings = fine_tuning_recipe(origin, job.task.inheritance(origin, job.data), job, processes.device)
    else:
        settings = job.recipe(processes.device)
    return run_training(job, settings, folder, processes, origin, Hooks(None, extra_loss, after_step))


def run_training(
    job: Job, settings: Recipe, folder: RunFolder, processes: Processes, origin: Origin | None, hooks: Hooks
) -> Pipeline:
    """`hooks` are the user's, and the task adds its preview."""
    preset = job.named_preset if origin else job.preset(processes.device)
    dataset = job.task.open(job.request(processes, origin), settings)
    with begun(folder, dataset.recipe, processes, preset, origin):
        is_fresh = processes.on_main(lambda: not folder.has_checkpoint)
        pairs = dataset.pairs(dataset.recipe, Workspace(folder.state, is_fresh))
        hooks = replace(
            hooks, preview=dataset.preview(pairs, folder.progress), calibration=dataset.calibration
        )
        return Pipeline(fit(job.task, pairs, dataset.recipe, folder, processes, hooks, origin), folder.root)

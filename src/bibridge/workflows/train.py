"""The whole job of training: from the user's data to a model folder."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from bibridge.config.recipe import Recipe
from bibridge.keywords import TrainKeywords
from bibridge.model.origin import Origin
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.signatures import entry_point
from bibridge.tasks.task import Workspace
from bibridge.training.objective import ExtraLoss
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Hooks
from bibridge.workflows.callbacks import Callback, calling
from bibridge.workflows.fine_tuning_recipe import continuing, fine_tuning_recipe
from bibridge.workflows.fitting import begun, fit
from bibridge.workflows.job import Job
from bibridge.workflows.run_origin import origin_of


@entry_point
def train(
    data: Any = None,
    out: str | Path | None = None,
    *,
    from_model: str | Path | None = None,
    callbacks: Callback | Iterable[Callback] = (),
    extra_loss: ExtraLoss | None = None,
    live: bool = False,
    workers: int | None = None,
    **flags: Unpack[TrainKeywords],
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
    hooks, folder = Hooks(None, extra_loss, calling(callbacks)), RunFolder(Path(out).expanduser())
    origin = origin_of(folder, from_model)

    def new_recipe(job: Job) -> Recipe:
        return (
            fine_tuning_recipe(origin, job.task.inheritance(origin, job.data), job)
            if origin
            else job.recipe()
        )

    return run_training(
        data, {**flags, "live": live or None, "workers": workers}, folder, origin, hooks, new_recipe
    )


def run_training(
    data: Any,
    flags: Mapping[str, Any],
    folder: RunFolder,
    origin: Origin | None,
    hooks: Hooks,
    new_recipe: Callable[[Job], Recipe],
) -> Pipeline:
    """Begin a run with the `new_recipe`, or resume it with its own."""
    job = Job.of(data, flags, lambda claiming: continuing(origin, claiming()))
    job.require_same_task(folder.root, folder.root)
    recipe = folder.recipe(job.named_preset, job.asked) if folder.has_checkpoint else new_recipe(job)
    older_run = folder.root if folder.header().get("is_older") else None
    dataset = job.task.open(replace(job.request(origin), older_run=older_run), recipe)
    with begun(folder, dataset.recipe, job.processes, job.named_preset if origin else job.preset, origin):
        is_fresh = job.processes.on_main(lambda: not folder.has_checkpoint)
        pairs = dataset.pairs(dataset.recipe, Workspace(folder.state, is_fresh))
        return Pipeline(fit(job, dataset, pairs, dataset.recipe, folder, hooks, origin), folder.root)

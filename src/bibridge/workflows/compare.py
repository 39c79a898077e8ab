"""The whole job of comparing: BIT and its baselines, trained alike and scored alike."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from bibridge.config.presets import Overrides, changed, flatten, layered, load_recipe
from bibridge.config.recipe import Recipe, default_recipe
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.scorer import Scorer
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, noting_warnings, warn
from bibridge.runtime.processes import Processes
from bibridge.runtime.shortages import memory_explained
from bibridge.runtime.signatures import with_shared_keywords
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.tasks.methods import Method
from bibridge.tasks.task import Workspace
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Hooks
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.fitting import begun, fit
from bibridge.workflows.job import Job, as_flags, given, with_training
from bibridge.workflows.keywords import ScoringKeywords
from bibridge.workflows.pages import ReportFiles
from bibridge.workflows.reporting import announce, reported


@memory_explained()
@with_shared_keywords
def compare(
    data: Any = None,
    out: str | Path | None = None,
    *,
    recipe: str | Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    set: Overrides = (),
    method: str | Sequence[str] = (),
    train_only: bool = False,
    split: str = "test",
    sampler: str | None = None,
    sampling_steps: int | None = None,
    guidance: float | None = None,
    device: str | None = None,
    task: str | None = None,
    **flags: Unpack[ScoringKeywords],
) -> Report | None:
    """Train each method into `out`/<method> on the same budget, score them, and write and return the report.

    `data` is whatever `train` takes but a store, and keywords for another kind of data are refused. The same
    call again resumes. `train_only` stops before scoring, and returns None. `sampler` and `guidance` apply
    to the bridges, since the other methods have no choice. See docs/evaluation.md.
    """
    if out is None:
        raise BibridgeError("Give `out`, the folder for the models and the report.")
    job = Job.of(data, flags, recipe, with_training(set, steps=steps, minutes=minutes, seed=seed), task)
    processes = Processes(device)
    folder = ComparisonFolder(Path(out).expanduser(), processes)
    for run in folder.begun_runs:
        job.require_same_task(run.root, folder.root)
    # Every choice is checked before the first hour is spent.
    base = (
        _recipe_of_earlier_methods(job, folder, processes)
        if folder.begun_runs
        else job.recipe(processes.device)
    )
    asked = given({"sampler": sampler, "steps": sampling_steps, "guidance": guidance})
    changed(base, {"transport.kind": "bridge", "sampling": asked})
    options = job.task.score_options(split, **job.score_flags)
    scoring = {"sampler": sampler, "sampling_steps": sampling_steps, "guidance": guidance}
    if train_only and (idle := [*job.score_flags, *given(scoring), *["split"] * (split != "test")]):
        warn(f"--train-only scores nothing, so it has no use for {as_flags(idle)}.")
    files, offered = ReportFiles(folder.root, "comparison"), job.task.methods(base)
    methods = offered.choose(method)
    recipes = [_recipe_of(each, job, base, RunFolder(folder.model(each))) for each in methods]
    preset = (
        folder.begun_runs[0].header().get("preset") if folder.begun_runs else job.preset(processes.device)
    )
    with noting_warnings() as noted:
        dataset = job.task.open_for_scoring(job.request(processes), base)

    with folder.writing():
        is_fresh = processes.on_main(lambda: not folder.begun_runs)
        pairs = dataset.shared_pairs(recipes, Workspace(folder.shared, is_fresh))
        if scorer := None if train_only else dataset.scorer(options, base.train.seed):
            announce(scorer, noted)
        for number, (each, settings, its_pairs) in enumerate(
            zip(methods, recipes, pairs, strict=True), start=1
        ):
            say(f"Method {number} of {len(methods)}: {each.name}.")
            run = RunFolder(folder.model(each))
            run.require_usable()
            with begun(run, settings, processes, preset):
                fit(
                    job.task,
                    its_pairs,
                    settings,
                    run,
                    processes,
                    Hooks(dataset.preview(its_pairs, run.progress), calibration=dataset.calibration),
                )
        if scorer is None:
            return None
        choices = Choices(base.train.seed, sampler, sampling_steps, guidance)
        deciding = scorer.deciding(pairs[0].fingerprint) | {"sampling": choices._asdict()}
        models = [
            folder.score(each, deciding, partial(_scored, scorer, each, choices, processes))
            for each in methods
        ]
        return reported(scorer, models, offered.against, files, processes, recipe=base.recorded())


def _recipe_of_earlier_methods(job: Job, folder: ComparisonFolder, processes: Processes) -> Recipe:
    """A method that joins later must be trained like those that are there, whatever the presets now say."""
    recipes = {run.root.name: run.recipe(job.named_preset, {}) for run in folder.begun_runs}
    particular = {
        each.name: each.overrides
        for recipe in (*recipes.values(), default_recipe())
        for each in job.task.methods(recipe).offered
    }
    plainest = min(recipes, key=lambda name: len(particular.get(name, ())))
    shared = {
        key: value
        for key, value in flatten(recipes[plainest].recorded()).items()
        if key not in particular.get(plainest, ())
    }
    return load_recipe(job.preset(processes.device), layered(shared, job.asked))


def _recipe_of(method: Method, job: Job, base: Recipe, run: RunFolder) -> Recipe:
    if not run.has_checkpoint:
        return job.checked(changed(base, method.overrides))
    return run.recipe(None, {key: value for key, value in job.asked.items() if key not in method.overrides})


def _scored(
    scorer: Scorer, method: Method, choices: Choices, processes: Processes, model: BridgeModel
) -> Result:
    if not model.config.transport.is_bridge:  # The other methods have no choice.
        choices = choices._replace(sampler=None, guidance=None)
    return scorer.running(processes, lambda: scorer.score_model(method.name, Sampling.of(model, *choices)))

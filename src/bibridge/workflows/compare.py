"""The whole job of comparing: BIT and its baselines, trained alike and scored alike."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from bibridge.config.presets import changed, flatten, layered, load_recipe
from bibridge.config.recipe import Recipe, default_recipe
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.scorer import Scorer
from bibridge.keywords import CompareKeywords
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, as_flags, noting_warnings, warn
from bibridge.runtime.processes import Processes
from bibridge.runtime.signatures import entry_point
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.tasks.methods import Method
from bibridge.tasks.task import Workspace
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Hooks
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.fitting import begun, fit
from bibridge.workflows.job import Job, given
from bibridge.workflows.pages import ReportFiles, reported


@entry_point
def compare(
    data: Any = None,
    out: str | Path | None = None,
    *,
    method: str | Sequence[str] = (),
    train_only: bool = False,
    **flags: Unpack[CompareKeywords],
) -> Report | None:
    """Train each method into `out`/<method> on the same budget, score them, and write and return the report.

    `data` is whatever `train` takes but a store, and keywords for another kind of data are refused. The same
    call again resumes. `train_only` stops before scoring, and returns None. `sampler` and `guidance` apply
    to the bridges, since the other methods have no choice. See docs/running.md.
    """
    if out is None:
        raise BibridgeError("Give `out`, the folder for the models and the report.")
    scoring = given({name: flags.get(name) for name in ("sampler", "sampling_steps", "guidance")})
    sampling = {name.removeprefix("sampling_"): value for name, value in scoring.items()}
    job = Job.of(data, {**flags, **dict.fromkeys(scoring)})
    processes = job.processes
    folder = ComparisonFolder(Path(out).expanduser(), processes)
    for run in folder.begun_runs:
        job.require_same_task(run.root, folder.root)
    # Every choice is checked before the first hour is spent.
    base = _recipe_of_earlier_methods(job, folder) if folder.begun_runs else job.recipe()
    changed(base, {"transport.kind": "bridge", "sampling": sampling})
    options = job.score_options()
    if train_only and (idle := [*job.score_flags, *scoring]):
        warn(f"--train-only scores nothing, so it has no use for {as_flags(idle)}.")
    files, offered = ReportFiles(folder.root, "comparison"), job.task.methods(base)
    methods = offered.choose(method)
    recipes = [_recipe_of(each, job, base, RunFolder(folder.model(each))) for each in methods]
    preset = folder.begun_runs[0].header().get("preset") if folder.begun_runs else job.preset
    with noting_warnings() as noted:
        dataset = job.task.open_for_scoring(job.request(), base)

    with folder.writing():
        is_fresh = processes.on_main(lambda: not folder.begun_runs)
        pairs = dataset.shared_pairs(recipes, Workspace(folder.shared, is_fresh))
        if scorer := None if train_only else dataset.scorer(options, base.train.seed):
            scorer.announce(noted)
        for place, each in enumerate(methods):
            say(f"Method {place + 1} of {len(methods)}: {each.name}.")
            run = RunFolder(folder.model(each))
            run.require_usable()
            with begun(run, recipes[place], processes, preset):
                fit(job, dataset, pairs[place], recipes[place], run, Hooks())
        if scorer is None:
            return None
        choices = Choices(base.train.seed, **sampling)
        deciding = scorer.deciding(pairs[0].fingerprint) | {"sampling": choices._asdict()}
        models = [
            folder.score(each, deciding, partial(_scored, scorer, each, choices, processes))
            for each in methods
        ]
        return reported(scorer, models, offered.against, files, processes, recipe=base.recorded())


def _recipe_of_earlier_methods(job: Job, folder: ComparisonFolder) -> Recipe:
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
    return load_recipe(job.preset, layered(shared, job.asked))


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

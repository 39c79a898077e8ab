"""The whole job of comparing: BIT and its baselines, trained alike and scored alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bibridge.config.presets import CHANGED_DEFAULTS, Overrides, flatten, own_settings
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.scorer import Scorer
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, noting_warnings, warn
from bibridge.runtime.processes import Processes
from bibridge.runtime.shortages import memory_explained
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.tasks.methods import Method
from bibridge.tasks.task import Workspace
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Hooks
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.fitting import begun, fit
from bibridge.workflows.job import Job, apart_from, as_flags, given, with_training
from bibridge.workflows.pages import ReportFiles
from bibridge.workflows.reporting import announce, reported

_OWN_ARGUMENTS = (
    *("data", "out", "recipe", "steps", "minutes", "seed", "set", "method", "train_only", "split"),
    *("sampler", "sampling_steps", "guidance", "device", "task"),
)


@memory_explained()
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
    samples: int | None = None,
    gallery: int | None = None,
    reference: str | None = None,
    judge: Mapping[str, Any] | Iterable[str] = (),
    dino_size: int | None = None,
    sources: int | None = None,
    variations: int | None = None,
    strength: float | Iterable[float] = (),
    path_steps: int | None = None,
    sampler: str | None = None,
    sampling_steps: int | None = None,
    guidance: float | None = None,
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
    protocol: str | None = None,
    count: int | None = None,
    task: str | None = None,
) -> Report | None:
    """Train each method into `out`/<method> on the same budget, score them, and write and return the report.

    `data` is whatever `train` takes but a store, and keywords for another kind of data are refused. The same
    call again resumes. `train_only` stops before scoring, and returns None. `sampler` and `guidance` apply
    to the bridges, since the other methods have no choice. See docs/evaluation.md.
    """
    flags = apart_from(locals(), *_OWN_ARGUMENTS)
    if out is None:
        raise BibridgeError("Give `out`, the folder for the models and the report.")
    job = Job.of(data, flags, recipe, with_training(set, steps=steps, minutes=minutes, seed=seed), task)
    processes = Processes(device)
    folder = ComparisonFolder(Path(out).expanduser(), processes)
    for run in folder.begun_runs:
        job.require_same_task(run.root, folder.root)
    preset = folder.header().get("preset") or job.task.preset(processes.device)
    job = _like_earlier_methods(job, preset, folder, [method] if isinstance(method, str) else method)

    # Every choice is checked before the first hour is spent.
    base, asked = (
        job.recipe(preset),
        given({"sampler": sampler, "steps": sampling_steps, "guidance": guidance}),
    )
    job.recipe(preset, flatten({"transport.kind": "bridge", "sampling": asked}))
    options = job.task.score_options(split, **job.score_flags)
    scoring = {"sampler": sampler, "sampling_steps": sampling_steps, "guidance": guidance}
    if train_only and (idle := [*job.score_flags, *given(scoring), *["split"] * (split != "test")]):
        warn(f"--train-only scores nothing, so it has no use for {as_flags(idle)}.")
    files, offered = ReportFiles(folder.root, "comparison"), job.task.methods(base)
    methods = offered.choose(method)
    recipes = [job.recipe(preset, each.overrides) for each in methods]
    with noting_warnings() as noted:
        dataset = job.task.open_for_scoring(job.request(processes), base)

    with folder.writing({"preset": preset}):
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
            with begun(run, settings, processes):
                fit(
                    job.task,
                    its_pairs,
                    settings,
                    run,
                    processes,
                    Hooks(dataset.preview(its_pairs, run.progress)),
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


def _like_earlier_methods(job: Job, preset: str, folder: ComparisonFolder, named: Sequence[str]) -> Job:
    """A method that joins later must be trained like those that are there, whatever the presets now say."""
    offered = job.task.methods(job.recipe(preset)).offered
    atypical = [each.name for each in offered if each.overrides.keys() & CHANGED_DEFAULTS]
    if not (runs := [run for run in folder.begun_runs if run.root.name not in atypical]):
        return job
    example = next((run for run in runs if run.root.name in named), runs[0])
    begun_with = example.earlier_defaults(own_settings(job.recipe_name, job.overrides))
    of_methods = {key for each in offered for key in each.overrides}
    earlier = {
        key: value
        for key, value in begun_with.items()
        if key in CHANGED_DEFAULTS or not (job.recipe_name or key in of_methods)
    }
    return replace(job, overrides=job.overrides | earlier)


def _scored(
    scorer: Scorer, method: Method, choices: Choices, processes: Processes, model: BridgeModel
) -> Result:
    if not model.config.transport.is_bridge:  # The other methods have no choice.
        choices = choices._replace(sampler=None, guidance=None)
    return scorer.running(processes, lambda: scorer.score_model(method.name, Sampling.of(model, *choices)))

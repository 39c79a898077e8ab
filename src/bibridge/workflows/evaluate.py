"""The whole job of evaluating: from a model, or another model's samples, to a report."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from bibridge.config.presets import changed
from bibridge.config.recipe import default_recipe
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.scorer import Scorer
from bibridge.keywords import EvaluateKeywords
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.hub import STARTER
from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.errors import BibridgeError, as_flags, noting_warnings, warn
from bibridge.runtime.processes import Processes
from bibridge.runtime.registry import TASKS
from bibridge.runtime.signatures import entry_point
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.task import Claim, Task, data_name, task_of
from bibridge.workflows.job import Job, given
from bibridge.workflows.pages import ReportFiles, reported
from bibridge.workflows.train import train

_EXPORT_FLAGS = ("export", "split", "samples", "image_size")
_SAMPLING_FLAGS = ("sampler", "steps", "sources", "variations", "strength", "path_steps")


@entry_point
def evaluate(
    data: Any = None,
    *,
    model: str | Path | Pipeline | None = None,
    out: str | Path | None = None,
    **flags: Unpack[EvaluateKeywords],
) -> Report:
    """Score a model on the held-out part of `data`, and return the report, which `out` gets with a page.

    The model says whether `data` is captioned images, cells or tables, and keywords for another kind are
    refused. Several values of `guidance` are swept. `images` (a folder) and `captions` (a table) are another
    model's samples, scored in place of ours; `export` only writes the rows to make them for.
    See docs/running.md.
    """
    seed, sampler, steps = flags.pop("seed", 0), flags.pop("sampler", None), flags.pop("steps", None)
    device, guidance = flags.get("device"), flags.pop("guidance", ())
    guidances: list[Any] = list(dict.fromkeys(guidance)) if isinstance(guidance, Iterable) else [guidance]
    outside, export = flags.get("images") or flags.get("captions"), flags.get("export")
    is_default = model is None and not outside and export is None
    if is_default:
        model = STARTER
    processes = Processes(device)
    bridge = None if model is None else as_model(model, processes.device)
    job = Job.of(data, flags, lambda claiming: _task(claiming, bridge, is_default, data))
    options = job.score_options()
    if outside and (bridge or export is not None or guidances):
        raise BibridgeError(
            "--images and --captions are scored alone. Leave out --model, --guidance and --export."
        )
    if outside or export is not None:
        _warn_of_idle(
            given({"out": out, "sampler": sampler, "steps": steps, "guidance": guidances}) | job.score_flags
        )
    files = None if out is None else ReportFiles(Path(out).expanduser(), "evaluation")
    if bridge and (settings := job.task.retraining(bridge, options)):
        with TemporaryDirectory() as folder:
            bridge = as_model(train(data, folder, set=settings, task=job.task.name, device=device), None)
    samplings = (
        [Sampling.of(bridge, seed, sampler, steps, each) for each in guidances or [None]] if bridge else []
    )
    with noting_warnings() as noted:
        request = job.request(scored=bridge)
        dataset = job.task.open_for_scoring(request, changed(default_recipe(), job.overrides))
    scorer = dataset.scorer(options, seed)
    if exported := scorer.export():
        return exported
    scorer.announce(noted)
    name = "a pipeline in memory" if isinstance(model, Pipeline) else str(model)
    models = [_scored(scorer, sampling, name, len(samplings) == 1, processes) for sampling in samplings]
    return reported(scorer, models, None, files, processes)


def _task(claiming: Callable[[], Task], model: BridgeModel | None, is_default: bool, data: Any) -> Task:
    """The model's, unless the data is plainly of another kind."""
    if model is None:
        return claiming()
    own = task_of(model)
    if is_default and (claimed := claiming()).model_task != own.name:
        raise BibridgeError(
            f"This data is {claimed.noun}, and the built-in model is one of {own.description}. "
            "Name your model with --model."
        )
    if not own.knows_its_data and data is not None and own.claim(data, True) < Claim.LIKELY:
        claimed = max((TASKS[name] for name in TASKS.names()), key=lambda task: task.claim(data, False))
        if claimed.model_task != own.name:
            raise BibridgeError(
                f"This is a model of {own.description}, and {data_name(data)} is taken for {claimed.description}. "
                "Give data of the model's kind, or another --model."
            )
    return own.reader(claiming)


def _warn_of_idle(flags: Mapping[str, Any]) -> None:
    """With other models' samples nothing is sampled, and with --export nothing is scored either."""
    if "export" in flags:
        mode, idle = "--export", [name for name in flags if name not in _EXPORT_FLAGS]
    else:
        mode, idle = "--images or --captions", [name for name in flags if name in _SAMPLING_FLAGS]
    if idle:
        warn(f"With {mode} there is no use for {as_flags(idle)}.")


def _scored(scorer: Scorer, sampling: Sampling, model: str, alone: bool, processes: Processes) -> Result:
    name = (alone and scorer.sole_model_name) or f"guidance {sampling.guidance:g}"
    result = scorer.running(processes, lambda: scorer.score_model(name, sampling))
    result.facts["model"] = model
    return result

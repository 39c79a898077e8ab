"""Evaluating a model of cells or of two tables."""

from typing import Any

from bibridge.config.presets import changed
from bibridge.config.recipe import Recipe
from bibridge.evaluation import defaults
from bibridge.evaluation.results import Report
from bibridge.evaluation.row_scorer import TableScorer
from bibridge.evaluation.vector_scorer import VectorScorer
from bibridge.modalities.cell.codec import CellCodec
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.cells.scorer import CellScorer
from bibridge.tasks.tables.pairing import read_sides
from bibridge.tasks.tables.table_data import prepare_tables
from bibridge.workflows.flags import cell_flags, with_flags, with_tables
from bibridge.workflows.jobs import Evaluation
from bibridge.workflows.pages import ReportFiles
from bibridge.workflows.vector_scores.inputs import data_name, noting_warnings


def evaluate_cells(
    job: Evaluation,
    *,
    protocol: str = "clean",
    count: int = defaults.COUNT,
    time_key: str | None = None,
    from_time: str | float | None = None,
    to_time: str | float | None = None,
    clone_key: str | None = None,
    label_key: str | None = None,
    rep: str | None = None,
) -> Report:
    """The keys and times that are left out are the model's."""
    samplings, files = _checked(job)
    codecs = samplings[0].model.codecs
    assert isinstance(codecs.x0, CellCodec)
    if job.data is None:
        raise BibridgeError("Give DATA: the cells to score on.")
    if rep is not None and rep != codecs.x0.settings.rep:
        raise BibridgeError(
            f"This model reads {codecs.x0.settings.rep or 'genes'}, not {rep}. Leave out --rep."
        )
    keys = cell_flags(time_key, from_time, to_time, clone_key, label_key, rep)
    recipe = changed(Recipe(), with_flags((), cells=keys))
    with noting_warnings() as noted:
        cells = prepare_cells(job.data, recipe, codecs)
    scorer = CellScorer(cells, job.split, protocol, count, samplings[0].seed)
    return _evaluate(job, scorer, samplings, files, data_name(job.data, recipe.tables), noted)


def evaluate_tables(
    job: Evaluation,
    *,
    samples: int = defaults.TABLE_ROWS,
    count: int = defaults.COUNT,
    source: Any = None,
    target: Any = None,
) -> Report:
    """Without `source` and `target`, the slots of the data are those that the model was trained on."""
    samplings, files = _checked(job)
    data, names = with_tables(job.data, source, target)
    recipe = changed(Recipe(), with_flags((), tables=names))
    with noting_warnings() as noted:
        sides = read_sides(data, recipe.tables) if data is not None and any(names.values()) else data
        tables = prepare_tables(sides, recipe, samplings[0].model.codecs)
    scorer = TableScorer(tables, job.split, samples, count, samplings[0].seed)
    return _evaluate(job, scorer, samplings, files, data_name(data, recipe.tables), noted)


def _checked(job: Evaluation) -> tuple[list[Sampling], ReportFiles | None]:
    """What can be found wrong before the data is read."""
    return job.samplings(), None if job.out is None else ReportFiles(job.out, "evaluation")


def _evaluate(
    job: Evaluation,
    scorer: VectorScorer,
    samplings: list[Sampling],
    files: ReportFiles | None,
    data: str,
    noted: list[str],
) -> Report:
    for warning in scorer.warnings:
        warn(warning)
    scorer.warnings += noted

    def score() -> Report:
        models = [
            scorer.score_model(f"guidance {each.guidance:g}" if len(samplings) > 1 else "model", each)
            for each in samplings
        ]
        for result in models:
            result.facts["model"] = job.model_name
        baselines = scorer.score_baselines()
        report = scorer.report(data, models, baselines, models[0].name)
        if files:
            scorer.write(files, report, [*models, *baselines])
            say(f"Wrote {files.page}.")
        return report

    return job.processes.on_main(score)

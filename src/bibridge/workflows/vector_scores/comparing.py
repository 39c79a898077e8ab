"""Comparing BIT with its baselines on cells or on two tables."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from bibridge.evaluation import defaults
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.row_scorer import TableScorer
from bibridge.evaluation.vector_scorer import VectorScorer
from bibridge.runtime.console import say
from bibridge.runtime.errors import warn
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.cells.scorer import CellScorer
from bibridge.tasks.methods import BIT, Method, cell_methods, choose_methods, own_bridge_name, table_methods
from bibridge.tasks.tables.table_data import TableData, prepare_tables
from bibridge.training.run_folder import RunFolder
from bibridge.workflows.jobs import Comparison
from bibridge.workflows.pages import ReportFiles
from bibridge.workflows.train import fit
from bibridge.workflows.vector_scores.inputs import data_name, noting_warnings

Data = TypeVar("Data", CellData, TableData)


def compare_cells(job: Comparison, *, protocol: str = "clean", count: int = defaults.COUNT) -> Report | None:
    base = job.recipe()
    return _compare(
        job,
        cell_methods(base),
        own_bridge_name(base),
        lambda: prepare_cells(job.data, base),
        lambda cells: CellScorer(cells, job.split, protocol, count, base.train.seed),
    )


def compare_tables(
    job: Comparison, *, samples: int = defaults.TABLE_ROWS, count: int = defaults.COUNT
) -> Report | None:
    base = job.recipe()
    return _compare(
        job,
        table_methods(base),
        BIT,
        lambda: prepare_tables(job.data, base),
        lambda tables: TableScorer(tables, job.split, samples, count, base.train.seed),
    )


def _compare(
    job: Comparison,
    offered: Sequence[Method],
    against: str,
    prepare: Callable[[], Data],
    scorer_of: Callable[[Data], VectorScorer],
) -> Report | None:
    """The data is prepared once, so all methods share a space and a split."""
    folder, processes, base = job.folder, job.folder.processes, job.recipe()
    # Every choice is checked before the first hour is spent.
    files = ReportFiles(folder.root, "comparison")
    methods = choose_methods(offered, job.methods or [each.name for each in offered])
    recipes = {each.name: job.recipe(each.overrides) for each in methods}
    with noting_warnings() as noted:
        data = prepare()
    scorer, pairs = None if job.train_only else scorer_of(data), data.training_data()
    for warning in scorer.warnings if scorer else ():
        warn(warning)

    def train_method(each: Method, model: Path) -> None:
        run = RunFolder(model)
        run.require_usable()
        with processes.locking(model):
            processes.on_main(lambda: run.begin(recipes[each.name], None))
            fit(pairs, recipes[each.name], run, processes, None)

    with folder.writing({"preset": job.preset}):
        folder.train_each(methods, train_method)
        if scorer is None:
            return None
        scorer.warnings += noted

        def score(name: str, sampling: Sampling) -> Result:
            return processes.on_main(lambda: scorer.score_model(name, sampling))

        deciding = scorer.settings | {"split": scorer.split, "data": pairs.fingerprint}
        models: list[Result] = job.score_each(methods, deciding, score)
        baselines: list[Result] = processes.on_main(scorer.score_baselines)
        report = scorer.report(
            data_name(job.data, base.tables),
            models,
            baselines,
            against if against in recipes else methods[0].name,
            recipe=base.model_dump(mode="json"),
        )
        processes.on_main(lambda: scorer.write(files, report, [*models, *baselines]))
    say(f"Wrote {files.page}.")
    return report

"""What `evaluate` and `compare` do alike, before and after their models are scored."""

from collections.abc import Iterable, Sequence
from typing import Any

from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.scorer import Scorer
from bibridge.runtime.errors import warn
from bibridge.runtime.processes import Processes
from bibridge.workflows.pages import ReportFiles


def announce(scorer: Scorer, noted: Iterable[str]) -> None:
    """Give the scorer's warnings now. The report also keeps those `noted` in opening the data."""
    for warning in scorer.warnings:
        warn(warning)
    scorer.warnings += noted


def reported(
    scorer: Scorer,
    models: Sequence[Result],
    against: str | None,
    files: ReportFiles | None,
    processes: Processes,
    **about: Any,
) -> Report:
    """The models beside the baselines, each tested against the one named `against`, or else the first."""
    baselines = scorer.running(processes, scorer.score_baselines)
    names = [result.name for result in (*models, *baselines)]
    report = scorer.report(models, baselines, against if against in names else names[0], **about)
    if files:
        processes.on_main(lambda: files.write(scorer, report, [*models, *baselines]))
    return report

"""Self-contained HTML pages, and the files of a report."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2

from bibridge.evaluation.results import FORMAT_VERSION, REPORT_MARK, Report, Result
from bibridge.evaluation.score_tables import missing_scores, score_bars
from bibridge.evaluation.scorer import ROUND_TRIPS, Scorer
from bibridge.modalities.picture.inline import data_uri
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import read_versioned, require_folder, write_json, write_text
from bibridge.runtime.processes import Processes

_MARKED_WITHIN_BYTES = 1024


class ReportFiles:
    """Made before the work, so that none is wasted on a report that has no place to go."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.json, self.page = folder / f"{name}.json", folder / f"{name}.html"
        require_replaceable([self.json, self.page])
        if self.json.exists():
            read_versioned(self.json, "report", FORMAT_VERSION)

    def write(self, scorer: Scorer, report: Report, results: Sequence[Result]) -> None:
        require_replaceable([self.json, self.page])
        write_json(self.json, report)
        figures = scorer.figures(report, results)
        page = render_page(
            figures.template,
            title=f"{self.name.capitalize()} on {Path(report['data']).name or report['data']}",
            report=report,
            results=results,
            missing=missing_scores(report),
            tables=figures.tables,
            folded_tables=figures.folded_tables,
            plots={title: list(map(data_uri, panels)) for title, panels in figures.plots.items()},
            galleries=figures.galleries,
            wide_plot=ROUND_TRIPS,
            bars=partial(score_bars, report),
        )
        write_text(self.page, page)
        say(f"Wrote {self.page}.")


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


def render_page(template: str, **content: Any) -> str:
    """Every value is escaped. A template extends base.html."""
    return _environment().get_template(template).render(mark=REPORT_MARK, **content)


def require_replaceable(paths: Iterable[Path]) -> None:
    """Refuse to write a report over anything but an earlier one."""
    for path in paths:
        require_folder(path.parent)
        if path.exists() and not _is_report_file(path):
            raise BibridgeError(f"{path} is not from an earlier report. Move it, or choose another --out.")


def _is_report_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return REPORT_MARK.encode() in file.read(_MARKED_WITHIN_BYTES)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("bibridge.workflows"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

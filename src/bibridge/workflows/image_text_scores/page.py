"""The files of a text-image report."""

from collections.abc import Sequence
from pathlib import Path

from bibridge.files import atomic, write_json, write_text
from bibridge.workflows.image_text_scores import metrics
from bibridge.workflows.pages import data_uri, render_page, require_replaceable
from bibridge.workflows.results import Report, Result
from bibridge.workflows.score_plots import bar_panels, curve_panels
from bibridge.workflows.score_tables import missing_scores, score_tables


class ReportFiles:
    """Made before the work, so that none is wasted on a report that has no place to go."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.json, self.page = folder / f"{name}.json", folder / f"{name}.html"
        self.curves = folder / f"{name}-round-trips.png"
        require_replaceable([self.json, self.page, self.curves])

    def write(self, report: Report, results: Sequence[Result]) -> None:
        require_replaceable([self.json, self.page, self.curves])
        write_json(self.json, report)
        tables = score_tables(report)
        main = [table for table in tables if table.title in (metrics.TO_IMAGE, metrics.TO_TEXT)]
        plots = {}
        if main and len(results) > 1:
            plots["Side by side"] = data_uri(bar_panels(report, [m for table in main for m in table.metrics]))
        if curves := _round_trip_curves(report):
            plots["Round trips"] = data_uri(curves)
            with atomic(self.curves) as scratch:
                scratch.write_bytes(curves)
        else:
            self.curves.unlink(missing_ok=True)
        page = render_page(
            "image_text_scores.html",
            title=f"{self.name.capitalize()} on {Path(report['data']).name or report['data']}",
            report=report,
            results=results,
            tables=main,
            folded_tables=[table for table in tables if table not in main],
            plots=plots,
            missing=missing_scores(report),
        )
        write_text(self.page, page)


def _round_trip_curves(report: Report) -> bytes | None:
    """The paper's Figure 3."""
    scored = {key for result in report["results"] for key in result["scores"]}
    panels = {
        f"From {side}: {label}": {
            s: metrics.round_trip_key(side, measure, s) for s in report["settings"]["strengths"]
        }
        for side in metrics.SIDES
        for measure, label in metrics.ROUND_TRIP_MEASURES.items()
        if metrics.round_trip_key(side, measure, 0) in scored
    }
    return curve_panels(report, panels, "strength") if panels else None

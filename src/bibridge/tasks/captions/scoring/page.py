"""The files of a text-image report."""

from collections.abc import Sequence
from pathlib import Path

from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.score_plots import bar_panels, curve_panels
from bibridge.evaluation.score_tables import score_tables
from bibridge.runtime.files import atomic
from bibridge.tasks.captions.scoring import metrics
from bibridge.workflows.pages import ReportFiles, data_uri, require_replaceable


class ImageTextFiles(ReportFiles):
    def __init__(self, folder: Path, name: str) -> None:
        super().__init__(folder, name)
        self.curves = folder / f"{name}-round-trips.png"
        require_replaceable([self.curves])

    def write(self, report: Report, results: Sequence[Result]) -> None:
        require_replaceable([self.curves])
        self.write_json(report)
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
        self.write_page(
            "image_text_scores.html",
            report,
            results=results,
            tables=main,
            folded_tables=[table for table in tables if table not in main],
            plots=plots,
        )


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

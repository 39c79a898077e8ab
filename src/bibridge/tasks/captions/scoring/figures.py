"""The tables and plots of a report on captioned images."""

from bibridge.evaluation.results import Report
from bibridge.evaluation.score_plots import bar_panels, curve_panels
from bibridge.evaluation.score_tables import score_tables
from bibridge.evaluation.scorer import ROUND_TRIPS, Figures
from bibridge.tasks.captions.scoring import metrics


def caption_figures(report: Report, results: int) -> Figures:
    tables, plots = score_tables(report), {}
    main = [table for table in tables if table.title in (metrics.TO_IMAGE, metrics.TO_TEXT)]
    if main and results > 1:
        plots["Side by side"] = bar_panels(report, [metric for table in main for metric in table.metrics])
    if curves := _round_trip_curves(report):
        plots[ROUND_TRIPS] = curves
    return Figures(main, plots, [table for table in tables if table not in main], "caption_scores.html")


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

"""The tables and plots of a report on captioned images."""

from bibridge.evaluation.results import Report
from bibridge.evaluation.score_plots import curve_panel
from bibridge.evaluation.score_tables import score_tables
from bibridge.evaluation.scorer import ROUND_TRIPS, Figures
from bibridge.tasks.captions.scoring import metrics


def caption_figures(report: Report) -> Figures:
    tables, curves = score_tables(report), _round_trip_curves(report)
    main = [table for table in tables if table.title in (metrics.TO_IMAGE, metrics.TO_TEXT)]
    folded = [table for table in tables if table not in main]
    return Figures(main, {ROUND_TRIPS: curves} if curves else {}, folded, "caption_scores.html")


def _round_trip_curves(report: Report) -> list[bytes]:
    """The paper's Figure 3."""
    scored = {key for result in report["results"] for key in result["scores"]}
    return [
        curve_panel(
            report,
            f"From {side}: {label}",
            {s: metrics.round_trip_key(side, measure, s) for s in report["settings"]["strengths"]},
            "strength",
        )
        for side in metrics.SIDES
        for measure, label in metrics.ROUND_TRIP_MEASURES.items()
        if metrics.round_trip_key(side, measure, 0) in scored
    ]

"""A report's scores as tables, for a page or a terminal."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from bibridge.evaluation.bootstrap import CONFIDENCE
from bibridge.evaluation.results import Report, merit, outcome

_ARROWS = {"higher": "\N{UPWARDS ARROW}", "lower": "\N{DOWNWARDS ARROW}"}
_MOST_METRICS_ACROSS = 4


@dataclass(frozen=True)
class Cell:
    value: str = "-"
    interval: str = ""
    best: bool = False
    outcome: str | None = None
    """Whether the report's own model "won", "tied" or "lost" against this row."""
    p_value: str = ""


@dataclass(frozen=True)
class Bar:
    """One result's score on a line, with every place as a percentage of that line."""

    name: str
    cell: Cell
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ScoreTable:
    title: str
    metrics: list[dict[str, Any]]
    rows: dict[str, list[Cell]]

    @property
    def headings(self) -> list[str]:
        return [f"{metric['label']}\N{NO-BREAK SPACE}{_ARROWS[metric['better']]}" for metric in self.metrics]


def score_tables(report: Report) -> list[ScoreTable]:
    """A table for each group, of the metrics that some result has. Those that the conclusion rests on come first."""
    results, groups = report["results"], dict[str, list[dict[str, Any]]]()
    first = {answer["metric"]: place for place, answer in enumerate(report["conclusion"]["answers"])}
    for metric in sorted(report["metrics"], key=lambda metric: first.get(metric["key"], len(first))):
        if any(metric["key"] in result["scores"] for result in results):
            groups.setdefault(metric["group"], []).append(metric)
    return [
        ScoreTable(title, metrics, {r["name"]: [_cell(report, r, m) for m in metrics] for r in results})
        for title, metrics in groups.items()
    ]


def score_bars(report: Report, metric: dict[str, Any]) -> list[Bar]:
    """The results that have the metric, the best first."""
    scored = [(r, r["scores"][metric["key"]]) for r in report["results"] if metric["key"] in r["scores"]]
    scored.sort(key=lambda pair: pair[1]["value"], reverse=metric["better"] == "higher")
    spans = [(score["value"], *(score["interval"] or [score["value"]] * 2)) for _, score in scored]
    least, most = min(map(min, spans)), max(map(max, spans))
    return [
        Bar(
            result["name"],
            _cell(report, result, metric),
            *(100 * (x - least) / (most - least or 1) for x in span),
        )
        for (result, _), span in zip(scored, spans, strict=True)
    ]


def missing_scores(report: Report) -> list[str]:
    """A sentence for each reason that scores are missing."""
    labels = {metric["key"]: metric["label"] for metric in report["metrics"]}
    groups = {metric["key"]: metric["group"] for metric in report["metrics"]}
    reasons: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for result in report["results"]:
        for key, reason in result["missing"].items():
            whole = all(
                other not in result["scores"] and result["missing"].get(other, reason) == reason
                for other in groups
                if groups[other] == groups[key]
            )
            what, who = reasons.setdefault(reason, ({}, {}))
            what[groups[key] if whole else labels[key]] = who[result["name"]] = None
    return [
        "; ".join(what)
        + (f" ({', '.join(who)})" if len(who) < len(report["results"]) else "")
        + f": {reason}."
        for reason, (what, who) in reasons.items()
    ]


def report_text(report: Report) -> str:
    """ASCII but for the user's own words."""
    grid = _grid(report)
    widths = [max(map(len, column)) for column in zip_longest(*grid, fillvalue="")]
    answers, caution = report["conclusion"]["answers"], report["conclusion"]["caution"]
    lines = [f"{each['question']} {each['answer']}" for each in answers] + [caution] * bool(caution)
    lines += [*[""] * bool(lines), report["summary"], *report["warnings"], *report["notes"]]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
    lines.append("")
    if any(score.get("difference") for result in report["results"] for score in result["scores"].values()):
        lines.append(f"* differs from {report['baseline']} in a paired test at {1 - CONFIDENCE:.0%}.")
    judges = [
        f"{role} = {judge['model']}" for role, judge in report.get("judges", {}).items() if judge["used"]
    ]
    if judges:
        lines.append(f"Judges: {', '.join(judges)}.")
    return "\n".join([*lines, *missing_scores(report)]).rstrip()


def _grid(report: Report) -> list[list[str]]:
    """Each table in parts of a few metrics, since a terminal is narrow."""
    grid: list[list[str]] = []
    for table in score_tables(report):
        count = len(table.metrics)
        across = math.ceil(count / math.ceil(count / _MOST_METRICS_ACROSS))
        for part in (slice(start, start + across) for start in range(0, count, across)):
            grid += [
                [],
                [table.title, *(metric["label"] for metric in table.metrics[part])],
                ["", *(f"({metric['better']} is better)" for metric in table.metrics[part])],
                *([f"  {name}", *map(_cell_text, cells[part])] for name, cells in table.rows.items()),
            ]
    return grid


def _cell_text(cell: Cell) -> str:
    return f"{cell.value}{'*' * (cell.outcome in ('won', 'lost'))} {cell.interval}".strip()


def _cell(report: Report, result: dict[str, Any], metric: dict[str, Any]) -> Cell:
    key = metric["key"]
    if (score := result["scores"].get(key)) is None:
        return Cell()
    form = f"{{:.{metric['decimals']}f}}"
    merits = [
        merit(other["scores"][key]["value"], metric) for other in report["results"] if key in other["scores"]
    ]
    difference = score.get("difference")
    return Cell(
        form.format(score["value"]),
        f"[{form}, {form}]".format(*score["interval"]) if score["interval"] else "",
        form.format(merit(score["value"], metric)) == form.format(max(merits)) != form.format(min(merits)),
        outcome(report, result, metric),
        f"{difference['p_value']:.3f}" if difference else "",
    )

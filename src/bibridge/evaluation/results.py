"""What scoring yields, for any kind of data, and its plain form in a report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from bibridge.evaluation.bootstrap import CONFIDENCE, RESAMPLES, Score, paired_difference
from bibridge.runtime.version import VERSION

FORMAT_VERSION = 1
REPORT_MARK = "bibridge-report"
"""Near the start of every file of a report, so that we replace only our own."""

Report = dict[str, Any]


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    better: Literal["higher", "lower"]
    group: str
    """The metrics of a group share a table."""
    decimals: int = 3
    meaning: str = ""
    """Its definition, for the page."""
    ideal: float | None = None
    """Where there is one, a score that passes it is no better for that."""


@dataclass
class Result:
    """The scores of one method, or of one model under one setting."""

    name: str
    facts: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Score] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """Why a metric has no score."""
    examples: dict[str, Any] = field(default_factory=dict)
    """For the page. Pictures are data URIs."""


def build_report(
    about: Mapping[str, Any], metrics: Sequence[Metric], results: Sequence[Result], baseline: str | None
) -> Report:
    """Plain JSON. The other results are tested against the one named `baseline`."""
    against = next((result for result in results if result.name == baseline), None)
    return {
        "format": REPORT_MARK,
        "format_version": FORMAT_VERSION,
        "bibridge_version": VERSION,
        **about,
        "bootstrap": {"confidence": CONFIDENCE, "resamples": RESAMPLES},
        "baseline": against.name if against and len(results) > 1 else None,
        "metrics": [asdict(metric) for metric in metrics],
        "results": [_plain(result, None if result is against else against) for result in results],
    }


def outcome(report: Report, result: Mapping[str, Any], metric: Mapping[str, Any]) -> str | None:
    """Whether the report's own model "won", "tied" or "lost" its paired test against `result`, if there was one."""
    if not (difference := result["scores"][metric["key"]].get("difference")):
        return None
    value = result["scores"][metric["key"]]["value"]
    if difference["p_value"] >= 1 - report["bootstrap"]["confidence"]:
        return "tied"
    if merit(value, metric) == merit(value - difference["value"], metric):
        return None
    return "lost" if (difference["value"] > 0) == (metric["better"] == "higher") else "won"


def merit(value: float, metric: Mapping[str, Any]) -> float:
    """Higher is better, up to the metric's ideal."""
    sign = 1 if metric["better"] == "higher" else -1
    return sign * value if metric["ideal"] is None else min(sign * value, sign * metric["ideal"])


def _plain(result: Result, baseline: Result | None) -> dict[str, Any]:
    scores = {}
    for key, score in result.scores.items():
        plain: dict[str, Any] = {"value": score.value, "interval": None, "samples": score.samples}
        if interval := score.interval:
            plain["interval"] = list(interval)
        if baseline and key in baseline.scores and (gap := paired_difference(score, baseline.scores[key])):
            plain["difference"] = {"value": gap.value, "interval": list(gap.interval), "p_value": gap.p_value}
        scores[key] = plain
    return {"name": result.name, **result.facts, "scores": scores, "missing": result.missing}

"""What a report's tests come to, in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bibridge.evaluation.bootstrap import FEWEST_ROWS
from bibridge.evaluation.results import Report, outcome

_ENOUGH_UNITS = 30
_VERBS = {"won": "is better than", "tied": "cannot be told from", "lost": "is worse than"}
_PLAIN_NAMES = {
    "model": "the model",
    "mean": "the average",
    "blur": "a blur",
    "identity": "no change",
    "ridge": "ridge regression",
    "logistic": "logistic regression",
    "nearest-kin": "a look-up of the nearest kin",
    "ot": "optimal transport",
}


@dataclass(frozen=True)
class Question:
    """What a user wants to know, and a score that answers it. Of several with one text, the first scored is used."""

    text: str
    key: str
    units: str
    """What the score's interval resamples, such as "clones"."""
    share: str = ""
    """Says the score in words, where it is a share: "It explains {} of the variance"."""
    chance: float | None = None


def conclusion(report: Report, questions: Sequence[Question]) -> dict[str, Any]:
    """An answer to each question, about the result that the others were tested against."""
    subject = next((r for r in report["results"] if r["name"] == report["baseline"]), report["results"][0])
    asked: dict[str, Question] = {}
    for question in questions:
        if question.key in subject["scores"]:
            asked.setdefault(question.text, question)
    counts = {question.units: subject["scores"][question.key]["samples"] for question in asked.values()}
    few = [counted(count, units) for units, count in counts.items() if count < _ENOUGH_UNITS]
    return {
        "answers": [_answer(report, subject, question) for question in asked.values()],
        "caution": f"These answers rest on only {_listed(few, 'and')}, so a real difference can go unseen, and "
        "another split may rank the methods otherwise."
        if few
        else None,
    }


def _answer(report: Report, subject: Mapping[str, Any], question: Question) -> dict[str, Any]:
    metric = next(metric for metric in report["metrics"] if metric["key"] == question.key)
    score = subject["scores"][question.key]
    rivals: dict[str | None, list[str]] = {}
    for result in report["results"]:
        if result is not subject and question.key in result["scores"]:
            rivals.setdefault(outcome(report, result, metric), []).append(_plain(result["name"]))
    sides = list(_VERBS)
    for name, level in (("chance", question.chance), ("the ideal", metric["ideal"])):
        if level is not None and score["interval"]:
            side = _against_level(score["interval"], level, metric["better"])
            # Only luck takes a score past its ideal.
            side = "tied" if side == "won" and name != "chance" else side
            rivals.setdefault(side, []).insert(0, f"{name} ({level:.3g})")
            sides.sort(key=side.__ne__)  # A known level answers the question, so it is said first.

    kind = {"test": "held-out ", "validation": "validation ", "train": "training "}.get(report["split"], "")
    on = f"On {counted(score['samples'], kind + question.units)}"
    who = _plain(subject["name"]) if report["baseline"] else "the model"
    claims = [
        f"{_VERBS[side]} {_listed(rivals[side], 'or' if side == 'tied' else 'and')}"
        for side in sides
        if side in rivals
    ]
    if claims:
        first = f"{on}, {who} {claims[0]}." + "".join(f" It {claim}." for claim in claims[1:])
    elif score["samples"] < FEWEST_ROWS:
        first = f"{on}, nothing can be concluded, since a test needs {FEWEST_ROWS}."
    else:
        first = f"{on}, {who} was scored with nothing to test it against."
    return {
        "question": question.text,
        "metric": question.key,
        "answer": f"{first} {_reading(question, metric, score)}.",
    }


def _against_level(interval: Sequence[float], level: float, better: str) -> str:
    low, high = interval
    if low <= level <= high:
        return "tied"
    return "won" if (low > level) == (better == "higher") else "lost"


def _reading(question: Question, metric: Mapping[str, Any], score: Mapping[str, Any]) -> str:
    is_share = question.share and 0 <= score["value"] <= 1
    form = "{:.0%}" if is_share else f"{{:.{metric['decimals']}f}}"
    value = form.format(score["value"])
    # Rows that all agree give a range of no width, which would read as certainty.
    if score["interval"] and score["interval"][0] < score["interval"][1]:
        value += f" ({form} to {form})".format(*score["interval"])
    return question.share.format(value) if is_share else f"{metric['label']}: {value}"


def _plain(name: str) -> str:
    return _PLAIN_NAMES.get(name, name)


def counted(count: int, units: str) -> str:
    return f"{count:,} {units.replace('families', 'family').removesuffix('s') if count == 1 else units}"


def _listed(names: Sequence[str], joint: str) -> str:
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else names[0]

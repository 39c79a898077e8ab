"""Rows of totals and means, which people add to a table and which are not measurements."""

import re
from collections.abc import Sequence

import numpy as np

_SUMMARY = re.compile(
    r"((grand|overall|column) )?(totals?|totale|sum|summe|somme|suma|gesamt|means?|averages?|avg|median"
    r"|mittelwert|moyenne|promedio)( ?\(.*\))?[:.]?|sub.?totals?\b.*",
    re.IGNORECASE,
)
# Max may be a person and SD a state, so these count only next to one of the above.
_FELLOW = re.compile(
    r"(min(imum)?|max(imum)?|s\.?d|std?\.? ?(dev)?|standard (deviation|error)|sem?|var(iance)?|count|n)[:.]?",
    re.IGNORECASE,
)
_LEAST_ROWS = 5


def find_summaries(values: np.ndarray, labels: Sequence[Sequence[str]]) -> tuple[list[int], list[int]]:
    """The rows that sum up the others, and those that may. `labels` are the table's columns of text.

    `values` is (rows, columns), with NaN where a cell is no number.
    """

    def labelled(pattern: re.Pattern[str]) -> set[int]:
        return {row for texts in labels for row, text in enumerate(texts) if pattern.fullmatch(text)}

    named = labelled(_SUMMARY)
    sure = {row for row in named if any(texts[row].lower().startswith("sub") for texts in labels)}
    footer, end = (named | labelled(_FELLOW) if named else set()), len(values)
    while end - 1 in footer:
        end -= 1
    # A column may give the method of each row as "mean", but then it says so higher up too.
    if end and named & set(range(end, len(values))) and sum(row < end for row in named - sure) < 2:
        sure |= set(range(end, len(values)))
    rest = [row for row in range(len(values)) if row not in sure]
    doubtful = named - sure if len(named - sure) == 1 else set()
    for row in sorted({*rest[:1], *rest[-1:], *doubtful}) if len(rest) > _LEAST_ROWS else ():
        others = values[[other for other in rest if other != row]]
        is_mean = _is_mean(values[row], others)
        if _is_sum(values[row], others) or (is_mean and row in named):
            sure.add(row)
        elif is_mean:  # So is the centre point of a designed experiment.
            doubtful.add(row)
    return sorted(sure), sorted(doubtful - sure)


def _is_sum(row: np.ndarray, others: np.ndarray) -> bool:
    """To within rounding, in the cells that are filled."""
    filled = np.isfinite(row)
    with np.errstate(all="ignore"):
        agrees = np.abs(row - others.sum(0)) <= 0.1 * others.std(0)
        # A total lies far from its terms, unless they cancel or are nearly all zero.
        telling = (np.abs(row) > 3 * np.abs(others).max(0)) & (others.std(0) > 0)
    return bool(agrees[filled].all() and telling[filled].any())


def _is_mean(row: np.ndarray, others: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        spread = others.std(0)
        return bool((np.abs(row - others.mean(0)) <= 0.02 * spread).all() and (spread > 0).sum() > 1)

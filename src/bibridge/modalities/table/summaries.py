"""Rows of totals and means, which people add to a table and which are not measurements."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

_SUMMARY = re.compile(
    r"((grand|overall|column) )?(totals?|totale|sum|summe|somme|suma|gesamt|means?|averages?|avg|median"
    r"|mittelwert|moyenne|promedio)( ?\(.*\))?[:.]?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"sub.?totals?\b.*", re.IGNORECASE)
# Max may be a person and SD a state, so these count only next to one of the above.
_STATISTIC = re.compile(
    r"(min(imum)?|max(imum)?|s\.?d|std?\.? ?(dev)?|standard (deviation|error)|sem?|var(iance)?|count|n)[:.]?",
    re.IGNORECASE,
)
_LEAST_ROWS = 6


def find_summaries(values: np.ndarray, labels: Sequence[Sequence[str]]) -> tuple[set[int], set[int]]:
    """The rows that sum up the others, and those that are only labelled so. `labels` are columns of text.

    `values` is (rows, columns), with NaN where a cell is no number.
    """
    named, sure, statistics = set[int](), set[int](), set[int]()
    for texts in labels:
        counts = Counter(texts)  # A label that recurs is a category, such as the method "mean".
        named |= {row for row, text in enumerate(texts) if counts[text] == 1 and _SUMMARY.fullmatch(text)}
        sure |= {row for row, text in enumerate(texts) if _SUBTOTAL.fullmatch(text)}
        statistics |= {row for row, text in enumerate(texts) if _STATISTIC.fullmatch(text)}
    end, footer = len(values), named | statistics
    while end - 1 in footer:
        end -= 1
    if end and max(named, default=0) >= end:
        sure.update(range(end, len(values)))
    rest = np.delete(np.arange(len(values)), [*sure])
    for row in {int(rest[0]), int(rest[-1]), *named} - sure if len(rest) >= _LEAST_ROWS else ():
        if _sums_up(values[row], values[rest[rest != row]], row in named):
            sure.add(row)
    return sure, named - sure


def _sums_up(row: np.ndarray, others: np.ndarray, labelled: bool) -> bool:
    """To within rounding. A mean needs a label, since the centre of a designed experiment is one too."""
    row, others = row[np.isfinite(row)], others[:, np.isfinite(row)]
    with np.errstate(all="ignore"):
        spread = others.std(0)
        # A total lies far from its terms, unless they cancel or are nearly all zero.
        far = ((np.abs(row) > 3 * np.abs(others).max(0)) & (spread > 0)).any()
        is_sum = far and (np.abs(row - others.sum(0)) <= 0.1 * spread).all()
        return bool(is_sum or (labelled and (np.abs(row - others.mean(0)) <= 0.02 * spread).all()))

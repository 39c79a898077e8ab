"""Finding the cells of a time, however the user and the file spell it."""

import re
from typing import Any, NamedTuple

import numpy as np

from bibridge.modalities.cell.obs import read_categories
from bibridge.runtime.errors import BibridgeError, some_of

_LABEL = re.compile(r"(\D*?)((?:(?<![^\s_])-)?\d+(?:\.\d+)?)(\D*)")
_UNITS = {
    **dict.fromkeys(["day", "days"], "d"),
    **dict.fromkeys(["hr", "hrs", "hour", "hours"], "h"),
    **dict.fromkeys(["wk", "week", "weeks"], "w"),
    **dict.fromkeys(["t", "tp", "time", "timepoint"], ""),
}


class _Time(NamedTuple):
    number: float | None
    unit: str
    """Without a number, this is the whole label."""
    hyphen: bool = False
    """The hyphen of D-1 may be a minus, so D-1 is not D1 where a file has both."""


def _parse(label: str) -> _Time:
    if not (match := _LABEL.fullmatch(label)):
        return _Time(None, label.casefold())
    unit = re.sub(r"[\W_]", "", match[1] + match[3]).casefold()
    return _Time(float(match[2]), _UNITS.get(unit, unit), match[1].endswith("-"))


def rows_at_time(adata: Any, key: str, time: str | float, flag: str = "--from-time") -> np.ndarray:
    """The row numbers of the cells of one time. 2, 2.0, "day 2" and "D2" all find the same cells."""
    ids, labels = read_categories(adata, key, "--time-key")
    wanted = _parse(str(time).strip())
    found = {
        place: each
        for place, each in enumerate(map(_parse, labels))
        if each.number == wanted.number
        and (each.unit == wanted.unit or (each.number is not None and "" in (each.unit, wanted.unit)))
    }
    if len({each for each in found.values() if each.unit}) > 1:
        rivals = some_of(labels[place] for place in found)
        found = {place: each for place, each in found.items() if each == wanted}
        if not found:
            raise BibridgeError(
                f"The time {time} could be any of {rivals} in obs[{key!r}]. Give one as {flag}."
            )
    if not found:
        raise BibridgeError(
            f"No cell has the time {time} ({flag}) in obs[{key!r}]. "
            f"Its times are: {some_of(labels, limit=30)}."
        )
    return np.flatnonzero(np.isin(ids, list(found)))


def first_and_last_time(adata: Any, key: str) -> tuple[str, str]:
    labels = read_categories(adata, key, "--time-key").names
    times = {label: _parse(label) for label in labels}
    numbers = {label: time.number for label, time in times.items() if time.number is not None}
    if len(labels) < 2 or len(numbers) < len(labels) or len({t.unit for t in times.values()} - {""}) > 1:
        raise BibridgeError(
            f"Give --from-time and --to-time: two of the times in obs[{key!r}], which has {some_of(labels, 30)}."
        )
    return min(numbers, key=numbers.__getitem__), max(numbers, key=numbers.__getitem__)

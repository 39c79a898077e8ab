"""Finding the cells of a time, and its place among others, however the user and the file spell it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bibridge.modalities.cell.conditions import find
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.settings import TREATED, CellSettings
from bibridge.modalities.table.ids import as_texts
from bibridge.runtime.errors import BibridgeError, some_of

_LABEL = re.compile(r"(\D*?)((?:(?<![^\s_])-)?\d+(?:\.\d+)?)(\D*)")
_UNITS = {
    **dict.fromkeys(["day", "days"], "d"),
    **dict.fromkeys(["hr", "hrs", "hour", "hours"], "h"),
    **dict.fromkeys(["wk", "week", "weeks"], "w"),
    **dict.fromkeys(["mins", "minute", "minutes"], "min"),
    **dict.fromkeys(["t", "tp", "time", "timepoint"], ""),
}
_MINUTES = {"min": 1, "h": 60, "d": 24 * 60, "w": 7 * 24 * 60}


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
    found = _matching(labels, time, f"obs[{key!r}]", flag)
    if not found:
        raise BibridgeError(
            f"No cell has the time {time} ({flag}) in obs[{key!r}]. "
            f"Its times are: {some_of(labels, limit=30)}."
        )
    return np.flatnonzero(np.isin(ids, found))


def rows_of(adata: Any, settings: CellSettings, time: str, flag: str) -> np.ndarray:
    """The row numbers of the cells of a time or, in a screen, of a condition, whose name must match."""
    if not settings.condition_key:
        return rows_at_time(adata, settings.key, time, flag)
    ids, names = read_categories(adata, settings.key, "--condition-key")
    place = find(names, str(settings.control) if time == TREATED else time)
    rows = np.flatnonzero((ids >= 0) & ((ids == place) != (time == TREATED)))
    if not len(rows):
        raise BibridgeError(f"No cell has {time} in obs[{settings.key!r}]. It has: {some_of(names, 30)}.")
    return rows


def _matching(labels: Sequence[str], time: str | float, where: str, flag: str) -> list[int]:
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
            raise BibridgeError(f"The time {time} could be any of {rivals} in {where}. Give one as {flag}.")
    return list(found)


def first_and_last_time(adata: Any, key: str) -> tuple[str, str]:
    labels = read_categories(adata, key, "--time-key").names
    if len(labels) < 2 or (numbers := as_numbers(labels)) is None:
        raise BibridgeError(
            f"Give --from-time and --to-time: two of the times in obs[{key!r}], which has {some_of(labels, 30)}."
        )
    return labels[numbers.argmin()], labels[numbers.argmax()]


def every_time(adata: Any, key: str) -> list[str]:
    """In the order of their numbers, or else in that of an ordered categorical."""
    labels, column = read_categories(adata, key, "--time-key").names, adata.obs[key]
    spelled_once: dict[tuple[float | None, str, bool], str] = {}
    for label in labels:
        spelled_once.setdefault(_parse(label), label)
    labels = list(spelled_once.values())
    numbers = as_numbers(labels)
    if numbers is not None and len(set(numbers)) == len(labels) > 1:
        return [labels[place] for place in numbers.argsort()]
    if getattr(column.dtype, "ordered", False) and len(labels) > 1:
        return [label for label in as_texts(column.cat.categories) if label in labels]
    raise BibridgeError(
        f"Give --from-time and --to-time, or --times with a list in order. obs[{key!r}] has {some_of(labels, 30)}."
    )


def as_numbers(labels: Sequence[str]) -> np.ndarray | None:
    """In the unit of the last label. None unless all are numbers, in units that convert to each other."""
    times = [_parse(label) for label in labels]
    units = {time.unit for time in times}
    if any(time.number is None for time in times):
        return None
    numbers = np.array([time.number for time in times])
    if len(units - {""}) < 2:
        return numbers
    if units <= _MINUTES.keys():
        return numbers * [_MINUTES[time.unit] for time in times] / _MINUTES[times[-1].unit]
    return None


def clock(observed: Sequence[str]) -> np.ndarray | None:
    """The numbers of times that only rise or only fall, so that there are times between them."""
    numbers = as_numbers(observed)
    return (
        numbers if numbers is not None and abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1 else None
    )


def place_among(observed: Sequence[str], time: str | float, flag: str) -> float:
    """0 for the first of the `observed` times, 1 for the second, and 0.25 a quarter of the way between them."""
    if found := _matching(observed, time, "the model", flag):
        return found[0]
    known = f"The model knows the times {some_of(observed, 30)}"
    numbers = as_numbers([str(time).strip(), *observed])
    if numbers is None or clock(observed) is None:
        raise BibridgeError(f"{known}, and cannot place {time} among them. Give one of them as {flag}.")
    wanted, numbers = numbers[0], numbers[1:]
    if not numbers.min() <= wanted <= numbers.max():
        raise BibridgeError(f"{known}, and {time} lies outside them. Give {flag} a time within that range.")
    order = numbers.argsort()
    return float(np.interp(wanted, numbers[order], order))

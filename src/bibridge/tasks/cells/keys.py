"""Filling in the keys and times that the user left out, from the names that the field uses."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from bibridge.modalities.cell.conditions import find
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.times import (
    as_numbers,
    every_time,
    first_and_last_time,
    place_among,
    rows_at_time,
)
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.runtime.limits import Limit, require_within

_TIME_KEYS = ("day", "timeinfo", "time", "timepoint")
_CLONE_KEYS = ("clone", "cloneid", "xclone")
_LABEL_KEYS = ("celltype", "stateinfo", "celltypeannotation")
_CONTROLS = (
    *(
        "control",
        "ctrl",
        "dmso",
        "vehicle",
        "untreated",
        "unstimulated",
        "nontargeting",
        "nt",
        "ntc",
        "reference",
    ),
)
_PAPER_CONTEXT_KEYS = ("condition", "cytokine", "treatment", "well", "startingpopulation")


def resolve_keys(adata: Any, settings: CellSettings) -> CellSettings:
    """In the result, an empty clone, label or context key means that there is none.

    `from_time` and `to_time` are the first and the last time, and `times` is a list only where it has more.
    """
    if settings.label_key is None:
        settings = settings.model_copy(update={"label_key": _usual(_LABEL_KEYS, adata.obs)})
    if settings.condition_key:
        return _of_screen(adata, settings)
    if settings.control is not None:
        raise BibridgeError("--control is a value of the column that --condition-key names. Give that too.")
    time_key = settings.time_key or _require(_TIME_KEYS, list(adata.obs), "--time-key")
    clone_key, slots = settings.clone_key, [*adata.obs, *adata.obsm]
    if settings.protocol == "paper" or settings.coupling in ("clones", "both"):
        clone_key = clone_key or _require(_CLONE_KEYS, slots, "--clone-key")
    elif clone_key is None:
        clone_key = _usual(_CLONE_KEYS, slots)
    times = _chosen_times(adata, time_key, settings, bool(clone_key))
    found = {
        "time_key": time_key,
        "from_time": times[0],
        "to_time": times[-1],
        "times": tuple(times) if len(times) > 2 else None,
        "clone_key": clone_key,
    }
    if settings.context_key is None:
        found["context_key"] = _usual(_PAPER_CONTEXT_KEYS, adata.obs) if settings.protocol == "paper" else ""
    return settings.model_copy(update=found)


def _of_screen(adata: Any, settings: CellSettings) -> CellSettings:
    of_times = ("time_key", "from_time", "to_time", "times", "clone_key", "growth", "context_key")
    if given := [name for name in of_times if getattr(settings, name)]:
        raise BibridgeError(
            f"{', '.join(given)} cannot be used with --condition-key, which pairs controls with treated cells. "
            "To keep times apart, give their column as --within, or make each time and treatment a condition."
        )
    if settings.protocol == "paper" or settings.coupling in ("clones", "both"):
        raise BibridgeError(
            "Conditions are paired by optimal transport. Leave out --recipe and cells.coupling."
        )
    names = read_categories(adata, settings.key, "--condition-key").names
    control = _usual(_CONTROLS, names) if settings.control is None else settings.control
    if (place := find(names, control)) is None:
        raise BibridgeError(
            f"Give --control one of the values in obs[{settings.key!r}]: {some_of(names, 40)}."
        )
    cure = "Check that --condition-key names the treatments, and not the cells."
    require_within(Limit.CONDITIONS, f"The number of values in obs[{settings.key!r}]", len(names), cure)
    return settings.model_copy(
        update={"control": names[place], "clone_key": "", "context_key": "", "coupling": "ot"}
    )


def _chosen_times(adata: Any, key: str, settings: CellSettings, has_clones: bool) -> list[str]:
    ends = settings.from_time, settings.to_time
    if settings.times is None and (has_clones or ends != (None, None)):
        first, last = first_and_last_time(adata, key) if None in ends else ("", "")
        return [ends[0] or first, ends[1] or last]
    times = list(settings.times) if isinstance(settings.times, tuple) else every_time(adata, key)
    if (numbers := as_numbers(times)) is not None and len(set(numbers)) == len(times):
        times = [times[place] for place in numbers.argsort()]
    start, stop = (
        default if time is None else observed_place(times, time, flag)
        for time, flag, default in zip(ends, ("--from-time", "--to-time"), (0, len(times) - 1), strict=True)
    )
    if stop <= start:
        raise BibridgeError(
            f"--times needs at least two times from --from-time to --to-time, and it has {some_of(times, 30)}."
        )
    if len(times[start : stop + 1]) > 2 and settings.protocol == "paper":
        raise BibridgeError("The paper's protocol has two times. Leave out --times, or use another recipe.")
    if isinstance(settings.times, tuple):
        for time in times[start : stop + 1]:  # While a wrong one can still be traced to its flag.
            rows_at_time(adata, key, time, "--times")
    cure = "Group them into a few, as pandas.cut does for a pseudotime, or list some with --times."
    require_within(Limit.TIMES, f"The number of times in obs[{key!r}]", stop + 1 - start, cure)
    return times[start : stop + 1]


def observed_place(times: Sequence[str], time: str, flag: str) -> int:
    if (place := place_among(times, time, flag)) % 1:
        raise BibridgeError(f"{flag} must here be one of the times {some_of(times, 30)}, not {time}.")
    return int(place)


def _usual(names: tuple[str, ...], keys: Iterable[str]) -> str:
    plain = {re.sub(r"[\W_]", "", str(key)).casefold(): key for key in keys}
    return next((plain[name] for name in names if name in plain), "")


def _require(names: tuple[str, ...], keys: list[str], flag: str) -> str:
    if not (key := _usual(names, keys)):
        raise BibridgeError(
            f"Give {flag}. The cells have: {some_of(keys, limit=40) or 'no annotations'}. "
            "For a screen, give --condition-key. For two modalities of the same cells, give --source and --target."
        )
    return key

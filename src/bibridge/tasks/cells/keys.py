"""Filling in the keys and times that the user left out, from the names that the field uses."""

import re
from collections.abc import Iterable
from typing import Any

from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.times import first_and_last_time
from bibridge.runtime.errors import BibridgeError, some_of

_TIME_KEYS = ("day", "timeinfo", "time", "timepoint")
_CLONE_KEYS = ("clone", "cloneid", "xclone")
_LABEL_KEYS = ("celltype", "stateinfo", "celltypeannotation")
_PAPER_CONTEXT_KEYS = ("condition", "cytokine", "treatment", "well", "startingpopulation")


def resolve_keys(adata: Any, settings: CellSettings) -> CellSettings:
    """In the result, an empty label or context key means that there is none."""
    time_key = settings.time_key or _require(_TIME_KEYS, list(adata.obs), "--time-key")
    from_time, to_time = settings.from_time, settings.to_time
    if from_time is None or to_time is None:
        first, last = first_and_last_time(adata, time_key)
        from_time, to_time = from_time or first, to_time or last
    found = {
        "time_key": time_key,
        "from_time": from_time,
        "to_time": to_time,
        "clone_key": settings.clone_key or _require(_CLONE_KEYS, [*adata.obs, *adata.obsm], "--clone-key"),
    }
    if settings.label_key is None:
        found["label_key"] = _usual(_LABEL_KEYS, adata.obs)
    if settings.context_key is None:
        found["context_key"] = _usual(_PAPER_CONTEXT_KEYS, adata.obs) if settings.protocol == "paper" else ""
    return settings.model_copy(update=found)


def _usual(names: tuple[str, ...], keys: Iterable[str]) -> str:
    plain = {re.sub(r"[\W_]", "", str(key)).casefold(): key for key in keys}
    return next((plain[name] for name in names if name in plain), "")


def _require(names: tuple[str, ...], keys: list[str], flag: str) -> str:
    if not (key := _usual(names, keys)):
        raise BibridgeError(
            f"Give {flag}. The cells have: {some_of(keys, limit=40) or 'no annotations'}. "
            "To pair two measurements of the same cells instead, give --source and --target."
        )
    return key

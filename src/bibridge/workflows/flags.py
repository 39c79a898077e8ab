"""The keywords of a job: which settings they stand for, and which do not suit its kind of data."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bibridge.config.presets import Overrides, as_settings
from bibridge.runtime.errors import BibridgeError
from bibridge.workflows.data_kinds import CELL_KEYS, DataKind


def with_flags(overrides: Overrides, **sections: dict[str, Any]) -> dict[str, Any]:
    """`overrides`, and the flags that were given, as the settings that they stand for."""
    flags = {key: value for key, value in as_settings(sections).items() if value is not None}
    return as_settings(overrides) | {key: str(v) if isinstance(v, Path) else v for key, v in flags.items()}


def cell_flags(*values: str | float | None) -> dict[str, str | None]:
    """The cell flags, in the order of `CELL_KEYS`, as settings. A time may be any kind of number."""
    return {key: None if value is None else str(value) for key, value in zip(CELL_KEYS, values, strict=True)}


def with_tables(data: Any, source: Any, target: Any) -> tuple[Any, dict[str, Any]]:
    """DATA and the settings for --source and --target. Arrays in Python are data, and names are settings."""
    if all(side is None or isinstance(side, str | Path) for side in (source, target)):
        return data, {"source": source, "target": target}
    if data is not None or source is None or target is None:
        raise BibridgeError(
            "Give source and target as two tables with no data, or as two names within the data."
        )
    return (source, target), {}


def given_flags(**flags: Any) -> dict[str, Any]:
    """None, or an empty list, stands for a flag that was left out."""
    return {
        name: value
        for name, value in flags.items()
        if value is not None and not (isinstance(value, tuple | list) and not value)
    }


def flags_for(kind: DataKind, work: Callable[..., Any], **flags: Any) -> dict[str, Any]:
    """The flags that were given, which must all be keywords of `work`."""
    given = given_flags(**flags)
    refuse_flags(kind, [name for name in given if name not in inspect.signature(work).parameters])
    return given


def refuse_flags(kind: DataKind, names: Sequence[str]) -> None:
    if names:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in names)
        raise BibridgeError(f"{flags} cannot be used with {kind}. Leave {'them' if names[1:] else 'it'} out.")

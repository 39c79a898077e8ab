"""What a report says about its input."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bibridge.config.recipe import TableSettings
from bibridge.runtime.errors import BibridgeWarning


def data_name(data: Any, tables: TableSettings) -> str:
    sides = (tables.source, tables.target) if data is None else data
    if isinstance(sides, tuple | list) and all(isinstance(side, str | Path) for side in sides):
        return " and ".join(Path(side).name for side in sides)
    return str(data) if isinstance(data, str | Path) else "the data in memory"


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Our warnings, for the report, which outlives the terminal. All are still issued."""
    noted: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BibridgeWarning)
            yield noted
    finally:
        noted += dict.fromkeys(str(each.message) for each in caught if each.category is BibridgeWarning)
        for each in caught:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

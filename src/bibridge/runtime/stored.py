"""The one door through which the headers of models, runs, stores and comparisons are read."""

from pathlib import Path
from typing import Any, Literal

from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import read_versioned
from bibridge.runtime.registry import MIGRATIONS

FORMAT_VERSION = 3


def read_header(path: Path, kind: Literal["model", "run", "store", "comparison"]) -> dict[str, Any]:
    """In today's format, whichever release wrote it. The file stays as it is."""
    header = read_versioned(path, kind, FORMAT_VERSION)
    if header["format_version"] == FORMAT_VERSION:
        return header
    try:
        return MIGRATIONS[kind](header) | {"format_version": FORMAT_VERSION}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise BibridgeError(
            f"The {kind} in {path.parent} is damaged: {path.name} is incomplete ({first_line(error)}). "
            "Copy or download the whole folder again."
        ) from error

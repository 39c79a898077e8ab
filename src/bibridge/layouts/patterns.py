"""Expanding globs and brace ranges, such as shards/{000..127}.tar."""

import glob
import os
from pathlib import Path

import bracex

from bibridge.data.folders import is_litter
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.runtime.limits import Limit

MAX_NAMES = Limit.PATTERN_NAMES.most


def is_pattern(text: str) -> bool:
    return any(mark in text for mark in "*?[{")


def expand(pattern: str) -> tuple[Path, list[Path]]:
    """The folder above the first wildcard, and the files that match."""
    try:
        names = bracex.expand(pattern.replace(os.sep, "/"), keep_escapes=True, limit=MAX_NAMES)
    except (bracex.ExpansionLimitException, RecursionError) as error:
        raise BibridgeError(
            f"{pattern} stands for over {MAX_NAMES:,} names. Use * in place of the range."
        ) from error
    found: dict[Path, None] = {}
    absent = []
    for name in names:
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))  # noqa: PTH110, PTH207
        files = [path for path in map(Path, matches) if path.is_file() and not is_litter(path.name)]
        found |= dict.fromkeys(files)
        if not files:
            absent.append(Path(name).name)
    if not found:
        raise BibridgeError(f"No file matches {pattern}. Check the folder and the number of digits.")
    if absent:
        warn(f"{len(absent):,} of the files that {pattern} names are absent: {some_of(absent)}.")
    root = next(up for up in Path(pattern).parents if all(file.is_relative_to(up) for file in found))
    return root, list(found)

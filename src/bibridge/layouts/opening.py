"""From whatever the user gives as DATA to its pairs."""

import glob
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import bracex

from bibridge.data.decoding import Decoder
from bibridge.data.folders import is_litter, list_files
from bibridge.data.sources import PairSource
from bibridge.layouts.folders import open_files, open_folder
from bibridge.layouts.layout import all_layouts, layout_of
from bibridge.layouts.locate import is_link
from bibridge.layouts.sides import Sides, is_path
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.runtime.limits import Limit

# They may hold anything, and be large.
_VAGUE_SUFFIXES = {"", ".txt", ".json"}


def open_pairs(data: Any, sides: Sides) -> PairSource:
    """Open a folder, a file, a pattern, a list of files, or rows in Python."""
    if sides.root and not sides.root.is_dir():
        raise BibridgeError(f"The root {sides.root} is not a folder. Name the one that holds the files.")
    if not _names_files(data):
        from bibridge.layouts.objects import open_objects  # It imports torch, which files do not need.

        return open_objects(data, sides)
    name = os.fspath(data) if is_path(data) else some_of(data, limit=2)
    try:
        root, paths = _files_named(data)
        return open_folder(name, root, sides) if paths is None else open_files(name, root, paths, sides)
    except OSError as error:
        raise BibridgeError(f"Cannot read {error.filename or data}: {error.strerror or error}.") from error


def first_rows(data: Any, sides: Sides) -> list[Mapping[Any, Any]]:
    """Enough to tell what the data holds, or nothing. What is wrong with it is for the task that gets it to say."""
    with suppress(BibridgeError, OSError), warnings.catch_warnings(action="ignore"):
        if not _names_files(data):
            from bibridge.layouts.objects import first_objects

            return first_objects(data, sides)
        root, paths = _files_named(data)
        suffixes = tuple({end for layout in all_layouts() for end in layout.suffixes} - _VAGUE_SUFFIXES)
        sides = replace(sides, decoder=Decoder("latin-1"))  # Files' suffixes are the same in any code page.
        for path in _likely_files(root) if paths is None else paths:
            if path.name.lower().endswith(suffixes):
                return layout_of(path, sides)([path], sides).first_rows()
    return []


def expanded(name: Any) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib raises on an unknown user


def _names_files(data: Any) -> bool:
    return is_path(data) or (isinstance(data, list | tuple) and bool(data) and all(map(is_path, data)))


def _files_named(data: Any) -> tuple[Path, Sequence[Path] | None]:
    """The folder that they lie in, and the files unless that folder itself is meant."""
    if not is_path(data):
        paths = list(dict.fromkeys(expanded(path).absolute() for path in data))
        return Path(os.path.commonpath([path.parent for path in paths])), paths
    name, path = os.fspath(data), expanded(data)
    if not name.strip():
        raise BibridgeError("The name of the data is empty. Give a folder or a file.")
    if path.is_dir():
        return path, None
    if path.is_file():
        return path.parent, [path]
    if path.exists():
        raise BibridgeError(f"{name} is a pipe or a device, which cannot be read twice. Save it to a file.")
    if is_link(name):
        raise BibridgeError(f"{name} is a link, and links are never fetched. Download the data first.")
    if any(mark in name for mark in "*?[{"):
        return _matching(str(path))
    raise BibridgeError(f"{name} does not exist. Give a folder or a file of pairs.")


def _matching(pattern: str) -> tuple[Path, list[Path]]:
    """Of a glob or a range, such as shards/{000..127}.tar: the folder above its first wildcard, and its files."""
    most = Limit.PATTERN_NAMES.most
    try:
        names = bracex.expand(pattern.replace(os.sep, "/"), keep_escapes=True, limit=most)
    except (bracex.ExpansionLimitException, RecursionError) as error:
        raise BibridgeError(f"{pattern} stands for over {most:,} names. Use * for the range.") from error
    found, absent = dict[Path, None](), []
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


def _likely_files(folder: Path) -> list[Path]:
    """Those that speak for a whole folder: its shards, or else its metadata."""
    names = list_files(folder)
    suffixes = tuple(end for layout in all_layouts() if layout.streamed for end in layout.suffixes)
    shards = [folder / name for name in names if name.lower().endswith(suffixes)]
    return shards or [folder / name for name in names if name.rpartition("/")[2].startswith("metadata.")]

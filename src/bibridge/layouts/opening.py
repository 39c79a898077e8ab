"""From whatever the user gives as DATA to its pairs."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bibridge.data.decoding import Decoder
from bibridge.data.folders import list_files
from bibridge.data.sources import PairSource
from bibridge.layouts.data_files import DataFile, open_tables
from bibridge.layouts.folders import DataFiles, open_folder
from bibridge.layouts.layout import all_layouts, layout_of
from bibridge.layouts.locate import is_link
from bibridge.layouts.patterns import expand, is_pattern
from bibridge.layouts.sides import Sides, is_path
from bibridge.runtime.errors import BibridgeError, some_of

# They may hold anything, and be large.
_VAGUE_SUFFIXES = {"", ".txt", ".json"}


def open_pairs(data: Any, sides: Sides) -> PairSource:
    """Open a folder, a file, a pattern, a list of files, or rows in Python."""
    if sides.root and not sides.root.is_dir():
        raise BibridgeError(
            f"The root {sides.root} is not a folder. Name the folder that holds the {sides.files.noun}s."
        )
    if not _names_files(data):
        from bibridge.layouts.objects import open_objects  # It imports torch, which files do not need.

        return open_objects(data, sides)
    name = os.fspath(data) if is_path(data) else some_of(data, limit=2)
    try:
        root, paths = _files_named(data)
        if paths is None:
            return open_folder(name, root, sides)
        files = DataFiles(paths, sides)
        if shards := files.open_shards(name, root):
            return shards
        for error in files.refused.values():
            raise error
        sides.decoder.choose_from(files.encoded_texts)
        return open_tables(
            name, [DataFile.table(layout, path, root, sides) for path, layout in files.tables.items()]
        )
    except OSError as error:
        raise BibridgeError(f"Cannot read {error.filename or data}: {error.strerror or error}.") from error


def first_rows(data: Any, sides: Sides) -> list[Mapping[Any, Any]]:
    """Enough to tell what the data holds, or nothing. What is wrong with it is for the task that gets it to say."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if not _names_files(data):
                from bibridge.layouts.objects import first_objects

                return first_objects(data, sides)
            root, paths = _files_named(data)
            suffixes = tuple({end for layout in all_layouts() for end in layout.suffixes} - _VAGUE_SUFFIXES)
            for path in _likely_files(root) if paths is None else paths:
                if path.name.lower().endswith(suffixes):
                    # The suffixes of the names in a table are the same in any code page.
                    return layout_of(path, sides)(
                        [path], replace(sides, decoder=Decoder("latin-1"))
                    ).first_rows()
    except (BibridgeError, OSError):
        pass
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
        raise BibridgeError(
            f"{name} is a pipe or a device, and the data is read more than once. Save it to a file."
        )
    if is_link(name):
        raise BibridgeError(
            f"{name} is a link, and links are never fetched. Download the data and give its path."
        )
    if is_pattern(name):
        return expand(str(path))
    raise BibridgeError(f"{name} does not exist. Give a folder or a file of pairs.")


def _likely_files(folder: Path) -> list[Path]:
    """Those that speak for a whole folder: its shards, or else its metadata."""
    names = list_files(folder)
    suffixes = tuple(end for layout in all_layouts() if layout.streamed for end in layout.suffixes)
    shards = [name for name in names if name.lower().endswith(suffixes)]
    return [
        folder / name for name in shards or names if shards or name.rpartition("/")[2].startswith("metadata.")
    ]

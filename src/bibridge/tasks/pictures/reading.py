"""From whatever the user gives to the reader for it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bibridge.data.decoding import Decoder
from bibridge.data.folders import list_files
from bibridge.modalities.picture.arrays import is_array
from bibridge.modalities.picture.files import is_image_name
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.readers.columns import Options, find_columns
from bibridge.tasks.pictures.entries import PicturePairs
from bibridge.tasks.pictures.folders import open_side_by_side, open_two_folders
from bibridge.tasks.pictures.objects import first_objects, open_objects
from bibridge.tasks.pictures.settings import PictureSettings
from bibridge.tasks.pictures.tables import (
    Row,
    first_rows,
    is_picture,
    open_tables,
    picture_columns,
    tables_at,
)

# For telling what a table holds, which the suffixes of its file names say in any code page.
_ANY_BYTES = Decoder("latin-1")


def open_pictures(data: Any, settings: PictureSettings, live: bool = False) -> PicturePairs:
    named = settings.source, settings.target
    if settings.side_by_side:
        if any(named) or not is_path(data):
            raise BibridgeError("--side-by-side takes one folder as DATA, and no --source or --target.")
        return open_side_by_side(_path(data))
    if data is not None and not is_path(data):
        return open_objects(data, named, live)
    root = Path() if data is None else _path(data)
    if data is not None and not _are_folders(root, named) and (tables := tables_at(root)):
        return open_tables(root, tables, named, Decoder(settings.encoding))
    if not root.is_dir():
        raise BibridgeError(
            f"{data} {'is no table' if root.exists() else 'does not exist'}. Give Parquet, CSV, .xlsx or JSON lines "
            "with two columns of pictures, or two folders as --source and --target."
        )
    if not (settings.source and settings.target):
        raise BibridgeError(
            "Name two folders of pictures with --source and --target, or add --side-by-side for files that hold both."
        )
    return open_two_folders(root / _path(settings.source), root / _path(settings.target))


def names_pictures(data: Any, flags: Mapping[str, Any]) -> bool:
    """Whether the source and the target that the user gave are pictures, and not tables."""
    sides = [flags[name] for name in ("source", "target") if name in flags]
    if not all(map(is_path, sides)):
        return any(map(_holds_pictures, sides))
    if data is None or (is_path(data) and _path(data).is_dir()):
        folders = [Path(data or "").expanduser() / _path(side) for side in sides]
        if any(folder.is_dir() and _is_of_pictures(folder) for folder in folders):
            return True
    rows = _first_rows(data)
    named = [side for side in map(str, sides) if rows and side in rows[0]]
    if sides and not named:  # A slip, or a name in another code page: the pictures' own reader says which.
        return len(picture_columns(rows)) > 1
    return any(is_picture(row.get(side)) for row in rows for side in named)


def has_two_picture_columns(data: Any) -> bool:
    """And no captions, which would make it captioned images."""
    rows = _first_rows(data)
    pictures = picture_columns(rows)
    if len(pictures) < 2 or set(find_columns(tuple(rows[0]), Options()).texts) - set(pictures):
        return False
    # One column of pictures beside their file names is not two.
    return len({is_picture(rows[0].get(name), by_name=False) for name in pictures}) == 1


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _path(name: Any) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib raises on an unknown user


def is_folder_in(data: Any, name: str) -> bool:
    root = _path(data).absolute()
    return (folder := root / _path(name)).is_dir() and folder.is_relative_to(root)


def _are_folders(root: Path, named: tuple[str | None, str | None]) -> bool:
    return any(name and (root / _path(name)).is_dir() for name in named)


def _is_of_pictures(folder: Path) -> bool:
    """An empty folder counts, so that it gets our message. One of 10x files or of Zarr does not."""
    files = list_files(folder)
    is_table = folder.suffix == ".zarr" or any(".mtx" in name or name.endswith(".parquet") for name in files)
    return 2 * sum(map(is_image_name, files)) > len(files) or not is_table


def _holds_pictures(side: Any) -> bool:
    if is_array(side) and not hasattr(side, "iloc"):
        return side.ndim == 4 or (side.ndim == 3 and side.shape[1] > 1)
    return isinstance(side, list | tuple) and bool(side) and is_picture(side[0])


def _first_rows(data: Any) -> list[Row]:
    """Nothing, for data that is no table. What is wrong with it is for the task that gets it to say."""
    try:
        if not is_path(data):
            return first_objects(data)
        return first_rows(tables[0], _ANY_BYTES) if (tables := tables_at(_path(data))) else []
    except (BibridgeError, OSError):
        return []

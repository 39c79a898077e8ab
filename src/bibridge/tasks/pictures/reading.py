"""Opening paired pictures, and telling them from other data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bibridge.data.decoding import Decoder
from bibridge.data.folders import list_files
from bibridge.data.sources import PairSource
from bibridge.layouts.columns import file_columns, named_columns
from bibridge.layouts.file_names import role_of
from bibridge.layouts.opening import expanded, first_rows, open_pairs
from bibridge.layouts.sides import Side, Sides, is_path, unwrapped
from bibridge.layouts.splits import SplitPairs
from bibridge.layouts.two_folders import open_side_by_side, open_two_folders
from bibridge.modalities.picture.arrays import is_array
from bibridge.modalities.picture.field import PictureField
from bibridge.modalities.picture.files import is_image_name, read_picture
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.reading import caption_sides
from bibridge.tasks.pictures.entries import Entry
from bibridge.tasks.pictures.settings import PictureSettings


def picture_sides(source: str | None = None, target: str | None = None, encoding: str | None = None) -> Sides:
    first, second = (
        Side(PictureField("picture", read_picture, keeps_arrays=True), name, f"--{name}", column)
        for name, column in (("source", source), ("target", target))
    )
    return Sides(first, second, Entry, Decoder(encoding))


def open_pictures(data: Any, settings: PictureSettings) -> PairSource[Entry]:
    sides = picture_sides(settings.source, settings.target, settings.encoding)
    named = [name for name in (settings.source, settings.target) if name]
    if settings.side_by_side:
        if named or not is_path(data):
            raise BibridgeError("--side-by-side takes one folder as DATA, and no --source or --target.")
        return open_side_by_side(expanded(data), sides)
    are_paths = data is None or is_path(data)
    folders = [expanded(data or "") / expanded(name) for name in named] if are_paths else []
    if data is not None and not (folders and expanded(data).is_dir() and any(map(Path.is_dir, folders))):
        return open_pairs(data, sides)
    if len(folders) < 2:
        raise BibridgeError(
            "Name two folders of pictures with --source and --target, or add --side-by-side for files that hold both."
        )
    return open_two_folders(folders[0], folders[1], sides)


def split_pictures(pairs: PairSource[Entry], settings: PictureSettings) -> SplitPairs:
    return SplitPairs(pairs, settings, Entry.content)


def names_pictures(data: Any, flags: Mapping[str, Any]) -> bool:
    """Whether the source and the target that the user gave are pictures, and not tables."""
    given, sides = [flags[name] for name in ("source", "target") if name in flags], picture_sides()
    if not all(map(is_path, given)):
        return any(_holds_pictures(side, sides) for side in given)
    if data is None or (is_path(data) and expanded(data).is_dir()):
        folders = [expanded(data or "") / expanded(side) for side in given]
        if any(folder.is_dir() and _is_of_pictures(folder) for folder in folders):
            return True
    rows = first_rows(data, sides)
    pictures = file_columns(rows, sides.files, 2)
    if named := [side for side in map(str, given) if rows and side in rows[0]]:
        return any(file_columns([{side: row.get(side)} for row in rows], sides.files, 1) for side in named)
    # A slip, a name in another code page, or a folder in a tar: the pictures' own reader says which.
    return bool(given and pictures) and (len(pictures) > 1 or len(rows[0]) == 1)


def has_two_picture_columns(data: Any) -> bool:
    """And no captions, which would make it captioned images."""
    sides, captions = picture_sides(), caption_sides()
    rows = first_rows(data, sides)
    if len(pictures := file_columns(rows, sides.files, 2)) < 2:
        return False
    others = tuple(name for name in rows[0] if name not in pictures)
    in_tar = any(role_of(f".{name}", captions) in ("second", "json") for name in others)
    if in_tar or named_columns(others, captions).second:
        return False
    # One column of pictures beside their file names is not two.
    return len({sides.files.holds(unwrapped(rows[0].get(name))) for name in pictures}) == 1


def is_folder_in(data: Any, name: str) -> bool:
    root = expanded(data).absolute()
    return (folder := root / expanded(name)).is_dir() and folder.is_relative_to(root)


def _is_of_pictures(folder: Path) -> bool:
    """An empty folder counts, so that it gets our message. One of 10x files or of Zarr does not."""
    files = list_files(folder)
    is_table = folder.suffix == ".zarr" or any(".mtx" in name or name.endswith(".parquet") for name in files)
    return 2 * sum(map(is_image_name, files)) > len(files) or not is_table


def _holds_pictures(side: Any, sides: Sides) -> bool:
    if is_array(side) and not hasattr(side, "iloc"):
        return side.ndim > 3 or (side.ndim == 3 and side.shape[1] > 1)
    first = side[:1] if isinstance(side, list | tuple) else []
    return bool(file_columns([{"side": each} for each in first], sides.files, 1))

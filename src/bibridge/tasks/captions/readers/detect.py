"""From whatever the user gives as DATA to the reader for it."""

import os
from pathlib import Path
from typing import Any

from bibridge.data.decoding import Decoder
from bibridge.data.sources import PairSource
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.tasks.captions.readers.columns import Options
from bibridge.tasks.captions.readers.emoji import BUILT_IN_EMOJI, open_emoji
from bibridge.tasks.captions.readers.folders import Contents, open_folder
from bibridge.tasks.captions.readers.listings import open_listings
from bibridge.tasks.captions.readers.locate import is_link
from bibridge.tasks.captions.readers.patterns import expand, is_pattern
from bibridge.tasks.captions.readers.sniff import read_listing


def open_source(
    data: Any,
    *,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
) -> PairSource:
    """Open a folder, a file, a pattern, a list of files, "emoji", or pairs in Python.

    Pass the user's own string: `Path` drops the "./" that tells a folder called emoji from ours.
    """
    root = Path(image_root).expanduser() if image_root else None
    options = Options(image_column, text_column, root, Decoder(encoding))
    if options.image_root and not options.image_root.is_dir():
        raise BibridgeError(
            f"The image root {image_root} is not a folder. Name the folder that holds the images."
        )
    try:
        if isinstance(data, str | os.PathLike):
            return _open_name(data, options)
        if (
            isinstance(data, list | tuple)
            and data
            and all(isinstance(path, str | os.PathLike) for path in data)
        ):
            paths = list(dict.fromkeys(Path(path).expanduser().absolute() for path in data))
            root = Path(os.path.commonpath([path.parent for path in paths]))
            return _open_files(some_of(data, limit=2), root, paths, options)
    except OSError as error:
        raise BibridgeError(f"Cannot read {error.filename or data}: {error.strerror or error}.") from error
    from bibridge.tasks.captions.readers.objects import (
        open_objects,
    )  # It imports torch, which files do not need.

    return open_objects(data, options)


def _open_name(data: str | os.PathLike[str], options: Options) -> PairSource:
    name = os.fspath(data)
    if not name.strip():
        raise BibridgeError("The name of the data is empty. Give a folder, a file, or emoji.")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib raises on an unknown user
    if name == BUILT_IN_EMOJI or (name == "emoji" and not path.exists()):
        return open_emoji()
    if data == "emoji":
        raise BibridgeError(
            f"emoji could mean the built-in data or {path.absolute()}. Write {BUILT_IN_EMOJI} for the first, "
            "or ./emoji for the second."
        )
    if path.is_dir():
        return open_folder(name, path, options)
    if path.is_file():
        return _open_files(name, path.parent, [path], options)
    if path.exists():
        raise BibridgeError(
            f"{name} is a pipe or a device, and the data is read more than once. Save it to a file."
        )
    if is_link(name):
        raise BibridgeError(
            f"{name} is a link, and links are never fetched. Download the data and give its path."
        )
    if is_pattern(name):
        return _open_files(name, *expand(str(path)), options)
    raise BibridgeError(f"{name} does not exist. Give a folder or a file of captioned images, or emoji.")


def _open_files(name: str, root: Path, paths: list[Path], options: Options) -> PairSource:
    contents = Contents.of(paths, options)
    if shards := contents.open_shards(name, root, options):
        return shards
    for error in contents.refused.values():
        raise error
    return open_listings(name, root, [read_listing(path, options) for path in contents.tables], options)

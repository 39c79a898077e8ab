"""Writing files so that a crash leaves the old content or the new, never a mixture."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.limits import parse_nested
from bibridge.runtime.shortages import NoRoom, full_disk_explained

PARTIAL_PREFIX = ".partial-"
LOCK_FILE = ".lock"
_LONGEST_STEM = 48
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff")
"""Those that pictures are written with."""

# A name that ends like this is meant for a file, and no folder is made of it.
_FILE_SUFFIX = re.compile(
    r"\.(txt|md|log|[ct]sv|jsonl?|toml|ya?ml|xml|html?|pdf|svg|png|jpe?g|gif|webp|bmp|tiff?|avif|heic|jxl|mp4"
    r"|xlsx?|docx?|parquet|np[yz]|h5|h5ad|zip|tar|gz)",
    re.IGNORECASE,
)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or a folder at. On success it becomes `path`.

    A file replaces an existing one. A folder must be new, since no system swaps folders atomically.
    """
    # A folder, since safetensors puts a temporary file of its own beside the one that it is asked for.
    partial = _partial_beside(path)
    # The suffix stays, for writers that choose a format by it.
    scratch = partial / f"new{path.suffix}"
    with full_disk_explained(path):
        partial.mkdir(parents=True)
        try:
            yield scratch
            for written in scratch.rglob("*") if scratch.is_dir() else [scratch]:
                if written.is_file():
                    with written.open("rb+") as file:
                        os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            remove(partial)


def _partial_beside(path: Path) -> Path:
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Remove a folder so that a crash cannot leave half of it under its name."""
    if path.exists():
        remove(path.rename(_partial_beside(path)))


def remove_partials(folder: Path) -> None:
    """Delete what killed writers left in a folder. The caller must be its only writer."""
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        remove(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_versioned(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """The JSON header of one of our stored formats, refused if a later release wrote it."""
    try:
        header = parse_nested(json.loads, path.read_text(encoding="utf-8"), "it")
    except (OSError, ValueError) as error:
        raise BibridgeError(f"Cannot read {path}: {first_line(error)}") from error
    if not isinstance(header, dict) or not isinstance(header.get("format_version"), int):
        raise BibridgeError(f"{path.parent} is not a bibridge {kind}: {path.name} has no format_version.")
    if header["format_version"] > newest:
        raise BibridgeError(
            f"{path.parent} is a {kind} of format version {header['format_version']}, and this bibridge "
            f"reads up to version {newest}. Upgrade bibridge."
        )
    return header


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only job that writes to a folder. The system frees the lock when a job dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BibridgeError(
            f"Another bibridge job is writing to {folder}. Wait for it to end, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def require_free(path: Path, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse a file to write, before the work. It must not be one of the job's `inputs`, even to overwrite."""
    if path.is_dir():
        raise BibridgeError(f"{path} is a folder. Name a file.")
    if is_one_of(path, inputs):
        raise BibridgeError(f"{path} is the input, which the result would replace. Choose another --out.")
    if path.exists() and not path.is_file():
        raise BibridgeError(f"{path} is a device or a pipe, which the result would replace. Name a file.")
    if path.exists() and not overwrite:
        raise BibridgeError(f"{path} already exists. Choose another name, or add --overwrite.")
    _require_writable(path.parent)


def is_one_of(path: Path, inputs: Iterable[object]) -> bool:
    """Under any name, such as that of a link. Inputs that are no paths do not count."""
    # pathlib raises on text that cannot be a path, such as a long caption.
    named = (os.path.expanduser(each) for each in inputs if isinstance(each, str | os.PathLike))  # noqa: PTH111
    return path.exists() and any(os.path.exists(each) and path.samefile(each) for each in named)  # noqa: PTH110


def require_folder(folder: Path) -> None:
    """Refuse a folder to write in, before the work."""
    if not folder.exists() and _FILE_SUFFIX.fullmatch(folder.suffix):
        raise BibridgeError(
            f"{folder} is the name of a file, and this writes a folder. Name one such as {folder.with_suffix('')}."
        )
    _require_writable(folder)


def require_empty(folder: Path, purpose: str) -> None:
    """Refuse to put `purpose` where the user's own files are."""
    if folder.exists() and not (folder.is_dir() and all(map(_is_ours, folder.iterdir()))):
        raise BibridgeError(f"{folder} already exists and is not {purpose}. Choose a new or empty folder.")
    require_folder(folder)


def require_room(path: Path, size: int) -> None:
    """Refuse a file of at least `size` bytes that would fill the disk, before the work."""
    if size > (free := shutil.disk_usage(_nearest_existing(path.parent)).free):
        raise NoRoom(
            f"There is no room for {path}: it takes at least {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are "
            "free. Ask for less, or write it elsewhere."
        )


def _require_writable(folder: Path) -> None:
    nearest = _nearest_existing(folder)
    if not nearest.is_dir():
        raise BibridgeError(f"{nearest} is a file, so nothing can be written in it. Name a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BibridgeError(f"You may not write in {nearest}. Choose another place.")


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())


def _is_ours(path: Path) -> bool:
    return path.name.startswith(PARTIAL_PREFIX) or path.name in (LOCK_FILE, ".DS_Store")


def file_stem(text: str) -> str:
    """Letters and digits only, so that no prompt can name another folder or a hidden file."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:_LONGEST_STEM].strip("-") or "image"


def unused_path(path: Path) -> Path:
    return next(unused_paths(path))


def unused_paths(path: Path) -> Iterator[Path]:
    """Those of `path`, name-2, name-3, ... that do not exist yet."""
    numbered = (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in count(2))
    return (candidate for candidate in chain([path], numbered) if not candidate.exists())


def cache_folder() -> Path:
    shared_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BIBRIDGE_CACHE") or shared_cache / "bibridge")

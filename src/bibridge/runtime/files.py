"""Writing files so that a crash leaves the old content or the new, never a mixture."""

import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bibridge.runtime.errors import BibridgeError, first_line

PARTIAL_PREFIX = ".partial-"
LOCK_FILE = ".lock"

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# safetensors and numpy report it only in words.
_NO_ROOM_IN_WORDS = re.compile(rf"os error ({'|'.join(map(str, _NO_ROOM))})\)|\d+ requested and \d+ written")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or a folder at. On success it becomes `path`.

    A file replaces an existing one. A folder must be new, since no system swaps folders atomically.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder, since safetensors puts a temporary file of its own beside the one that it is asked for.
    partial = _partial_beside(path)
    partial.mkdir()
    # The suffix stays, for writers that choose a format by it.
    scratch = partial / f"new{path.suffix}"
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
        header = json.loads(path.read_text(encoding="utf-8"))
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


@contextmanager
def full_disk_explained(folder: Path) -> Iterator[None]:
    """For a job that writes atomically to `folder`, and that goes on when it is run again."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM and not _NO_ROOM_IN_WORDS.search(str(error)):
            raise
        raise BibridgeError(
            f"There is no room left to write in {folder} ({error.strerror or error}). What was saved before "
            "is intact. Free some space, and run the same command again to go on."
        ) from error


def require_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise BibridgeError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise BibridgeError(f"{path} already exists. Choose another name, or add --overwrite.")


def require_empty(folder: Path, purpose: str) -> None:
    """Refuse to put `purpose` where the user's own files are."""
    if folder.exists() and not (folder.is_dir() and all(map(_is_ours, folder.iterdir()))):
        raise BibridgeError(f"{folder} already exists and is not {purpose}. Choose a new or empty folder.")


def _is_ours(path: Path) -> bool:
    return path.name.startswith(PARTIAL_PREFIX) or path.name in (LOCK_FILE, ".DS_Store")


def unused_path(path: Path) -> Path:
    """`path`, or the first of name-2, name-3, ... that does not exist yet."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.stem}-{number}{path.suffix}")
    return candidate


def cache_folder() -> Path:
    shared_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BIBRIDGE_CACHE") or shared_cache / "bibridge")

"""Writing files so that a crash leaves the old content or the new, never a mixture."""

import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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

# A name that ends like this is meant for a file, and no folder is made of it.
_FILE_SUFFIX = re.compile(
    r"\.(txt|md|log|[ct]sv|jsonl?|toml|ya?ml|xml|html?|pdf|svg|png|jpe?g|gif|webp|bmp|tiff?|avif|heic|jxl|mp4"
    r"|xlsx?|docx?|parquet|np[yz]|h5|h5ad|zip|tar|gz)",
    re.IGNORECASE,
)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or a folder at. On success it becomes `path`, or what that links to.

    A file replaces an existing one, and takes over its permissions. A folder must be new, since no system swaps
    folders atomically.
    """
    real = _real(path)
    _require_not_special(path)
    is_private = real.exists() and not real.stat().st_mode & stat.S_IROTH
    # A folder, since safetensors puts a temporary file of its own beside the one that it is asked for.
    partial = _partial_beside(real)
    # The suffix stays, for writers that choose a format by it.
    scratch = partial / f"new{path.suffix}"
    with full_disk_explained(path):
        partial.mkdir(0o700 if is_private else 0o777, parents=True)
        try:
            yield scratch
            for written in scratch.rglob("*") if scratch.is_dir() else [scratch]:
                if written.is_file():
                    with written.open("rb+") as file:
                        os.fsync(file.fileno())
            if real.exists():
                _copy_permissions(real, scratch)
            scratch.replace(real)
        finally:
            remove(partial)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """`atomic` for a folder that is new or empty.

    One that exists stays in place, since it may be private, a mount point or the working directory.
    """
    require_empty(folder, "empty")
    if not folder.exists():
        with atomic(folder) as scratch:
            yield scratch
        return
    staged = _partial_beside(folder / "files")
    try:
        with full_disk_explained(folder), atomic(staged) as scratch:
            yield scratch
        for path in list(staged.iterdir()):
            path.rename(folder / path.name)
    finally:
        remove(staged)


def _copy_permissions(old: Path, new: Path) -> None:
    before = old.stat()
    if hasattr(os, "chown"):
        # Anyone may choose among their own groups, but only root may give a file away.
        for owner in (-1, before.st_uid):
            with suppress(OSError):
                os.chown(new, owner, before.st_gid)
    # Some mounted drives have no permissions to set.
    with suppress(OSError):
        shutil.copystat(old, new)  # With access lists, and the times, which are then renewed.
        if new.stat().st_gid != before.st_gid:
            new.chmod(before.st_mode & ~stat.S_IRWXG)
    os.utime(new)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _partial_beside(path: Path) -> Path:
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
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


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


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


def require_free(paths: Path | Iterable[Path], overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse files to write, before the work. None may be one of the job's `inputs`, even to overwrite."""
    read = _identities(inputs)
    for path in [paths] if isinstance(paths, Path) else paths:
        if path.is_dir():
            raise BibridgeError(f"{path} is a folder. Name a file.")
        if read & _identities([path]):
            raise BibridgeError(f"{path} is the input, which the result would replace. Choose another --out.")
        _require_not_special(path)
        if path.exists() and not overwrite:
            raise BibridgeError(f"{path} already exists. Choose another name, or add --overwrite.")
        if path.exists() and not os.access(path, os.W_OK):
            raise BibridgeError(f"{path} is read-only. Choose another name, or allow writing to it.")
        _require_writable(_real(path).parent)


def _require_not_special(path: Path) -> None:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise BibridgeError(f"{path} is a device or a pipe, which the result would replace. Name a file.")


def is_one_of(path: Path, inputs: Iterable[object]) -> bool:
    return bool(_identities([path]) & _identities(inputs))


def _identities(inputs: Iterable[object]) -> set[tuple[int, int]]:
    """Equal for a file under any name, such as that of a link. An open picture or AnnData stands for its file."""
    found = set()
    for each in inputs:
        if isinstance(name := getattr(each, "filename", each), str | os.PathLike):
            with suppress(OSError, ValueError, RuntimeError):  # A caption names no file.
                status = Path(name).expanduser().stat()
                found.add((status.st_dev, status.st_ino))
    return found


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
    return (candidate for candidate in chain([path], numbered) if not os.path.lexists(candidate))


def cache_folder() -> Path:
    shared_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BIBRIDGE_CACHE") or shared_cache / "bibridge")

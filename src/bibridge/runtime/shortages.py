"""Running out of memory or of disk, which each library reports in its own way, as a message."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bibridge.runtime.errors import BibridgeError, first_line

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# safetensors, HDF5 and numpy report it only in words.
_NO_ROOM_IN_WORDS = re.compile(
    rf"(os error|errno =) ({'|'.join(map(str, _NO_ROOM))})\b|\d+ requested and \d+ written"
)
# So does torch, on every device, and so do the threads and libraries that could not be started.
_NO_MEMORY_IN_WORDS = re.compile(
    "out of memory|can't allocate memory|not enough memory|bad_alloc|can't start new thread|failed to map segment"
)


class NoRoom(BibridgeError):
    """The disk is full."""


def is_out_of_memory(error: BaseException) -> bool:
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError | ImportError) and bool(_NO_MEMORY_IN_WORDS.search(str(error))))
    )


@contextmanager
def memory_explained() -> Iterator[None]:
    """For a whole job, also as its decorator. Further in, a shortage could pass for a fault of the model."""
    try:
        yield
    except Exception as error:
        # A reader that takes any failure for a damaged file must not have the last word.
        cause = error.__cause__ if isinstance(error, BibridgeError) else error
        if cause is None or not is_out_of_memory(cause):
            raise
        raise BibridgeError(
            f"This job ran out of memory ({first_line(cause)}). Ask for less at a time (fewer rows, or a lower "
            "--count or train.batch_size), or use a machine or a --device with more memory."
        ) from None


@contextmanager
def full_disk_explained(path: Path) -> Iterator[None]:
    """For work that writes `path` atomically. The outermost one names the path, which the user knows best."""
    try:
        yield
    except (NoRoom, OSError, RuntimeError) as error:
        cause = error.__cause__ if isinstance(error, NoRoom) else error
        if getattr(cause, "errno", None) not in _NO_ROOM and not _NO_ROOM_IN_WORDS.search(str(cause)):
            raise
        raise NoRoom(
            f"There is no room left to write {path} ({getattr(cause, 'strerror', None) or cause}). What was "
            "saved before is intact. Free some space, and run the same command again."
        ) from cause

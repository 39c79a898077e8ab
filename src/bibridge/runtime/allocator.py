"""Letting a network's activations reuse memory, where the C library would hand it back after each layer."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# mallopt's parameters, and glibc's largest threshold for mapping a block by itself.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_MOST_BYTES_KEPT, _LARGEST_BLOCK, _NO_LIMIT = 2**29, 2**25, -1
_USERS_OWN = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES")

_tuned: ctypes.CDLL | None = None


def keep_freed_memory() -> None:
    """Otherwise each evaluation on a CPU pays for hundreds of megabytes of page faults.

    Only for a program that owns its process: glibc can neither report its thresholds nor go back to adapting them.
    """
    global _tuned
    if _tuned := _glibc():
        _tuned.mallopt(_MMAP_THRESHOLD, _LARGEST_BLOCK)
        _tuned.mallopt(_TRIM_THRESHOLD, _MOST_BYTES_KEPT)


@contextmanager
def keeping_all_freed_memory() -> Iterator[None]:
    """For training, where each step needs again all that the last one freed. Acts only after `keep_freed_memory`."""
    if glibc := _tuned:
        glibc.mallopt(_TRIM_THRESHOLD, _NO_LIMIT)
    try:
        yield
    finally:
        if glibc:
            glibc.mallopt(_TRIM_THRESHOLD, _MOST_BYTES_KEPT)
            glibc.malloc_trim(ctypes.c_size_t(0))


def _glibc() -> ctypes.CDLL | None:
    """None with another C library, or where the user has tuned this one."""
    is_ours = platform.libc_ver()[0] == "glibc" and not any(name in os.environ for name in _USERS_OWN)
    return ctypes.CDLL(None) if is_ours else None

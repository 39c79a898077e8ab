"""Letting a network's activations reuse memory, where the C library would hand it back after each layer."""

import ctypes
import os
import platform
from functools import cache

# mallopt's parameters, and glibc's largest threshold for mapping a block by itself.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_MOST_BYTES_KEPT, _LARGEST_BLOCK = 2**29, 2**25
_USERS_OWN = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES")


@cache
def keep_freed_memory() -> None:
    """For the whole process. Otherwise each evaluation on a CPU pays for hundreds of megabytes of page faults."""
    if platform.libc_ver()[0] == "glibc" and not any(name in os.environ for name in _USERS_OWN):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, _LARGEST_BLOCK)
        mallopt(_TRIM_THRESHOLD, _MOST_BYTES_KEPT)

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")

PROGRAM = """
from bibridge.runtime.allocator import keep_freed_memory, keeping_all_freed_memory

def megabytes():
    return int(open("/proc/self/statm").read().split()[0]) // 256

keep_freed_memory()
before = megabytes()
with keeping_all_freed_memory():
    [bytes(2**24) for _ in range(40)]
    print(megabytes() - before)
print(megabytes() - before)
"""


def megabytes_kept(**variables):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=clean | variables)
    return [int(line) for line in output.split()]


def test_training_keeps_what_it_frees_and_hands_it_back_at_the_end():
    during, after = megabytes_kept()
    assert during > 600 and after < 50


def test_a_users_own_thresholds_are_left_alone():
    during, _ = megabytes_kept(MALLOC_TRIM_THRESHOLD_="1000000")
    assert during < 50

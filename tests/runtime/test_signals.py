import os
import signal
import subprocess
import sys

import pytest

# The loader is still alive when the program ends, so Python has to end its workers.
JOB = """
import os, sys
from torch.utils.data import DataLoader
from bibridge.runtime.signals import caught_signals, outlasting_signals

class Stream:
    def __init__(self):
        self.loader = DataLoader(
            range(4), None, num_workers=2, persistent_workers=True, worker_init_fn=outlasting_signals(self)
        )

stream = Stream()
list(stream.loader)
with caught_signals() as received:
    for number in sys.argv[1:]:
        os.killpg(0, int(number))
    print(list(stream.loader), received)
"""


@pytest.mark.skipif(not hasattr(os, "killpg"), reason="There are no process groups.")
def test_workers_outlast_signals_to_the_whole_job_and_end_with_it():
    numbers = [signal.SIGTERM.value, signal.SIGINT.value]
    on_one_core = "ignore:This DataLoader will create 2 worker processes"
    command = [sys.executable, "-W", on_one_core, "-c", JOB, *map(str, numbers)]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"[0, 1, 2, 3] {numbers}\n", "")

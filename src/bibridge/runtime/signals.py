"""Turning Ctrl-C and SIGTERM into a request that the loop honours between steps."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_bool
from functools import partial
from multiprocessing import RawValue
from multiprocessing.util import Finalize


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Yields the signals received so far. A second Ctrl-C interrupts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    # A handler that was set from C reads as None, and could not be put back.
    numbers = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) is not None]
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def outlasting_signals(owner: object) -> Callable[[int], None]:
    """A DataLoader's `worker_init_fn`. Schedulers signal every process of a job, and the last step needs its rows.

    Python ends leftover workers with SIGTERM too, and waits for them, so they obey it once `owner` is done with.
    """
    released = RawValue(c_bool, False)
    Finalize(owner, setattr, (released, "value", True), exitpriority=0)
    return partial(_wait_for_release, released)


def _wait_for_release(released: c_bool, _worker: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0) if released.value else None)

"""Progress through data whose length is known only in parts."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.progress import Progress

from bibridge.runtime.console import console, progress_bar, say

T = TypeVar("T")

_SECONDS_PER_REFRESH = 0.25
_SECONDS_PER_LOG_LINE = 30


class ItemCounter:
    """The bar moves by parts, and its label by items. A log file gets a line now and then."""

    def __init__(self, bar: Progress, verb: str, noun: str, parts: int) -> None:
        self._bar, self._verb, self._noun, self._parts = bar, verb, noun, parts
        self._task = bar.add_task(verb, total=parts)
        self._items = self._finished = 0
        self._shown_at = time.monotonic()

    def count(self, items: Iterable[T]) -> Iterator[T]:
        interval = _SECONDS_PER_REFRESH if console.is_terminal else _SECONDS_PER_LOG_LINE
        for item in items:
            self._items += 1
            if time.monotonic() - self._shown_at >= interval:
                self._show()
            yield item

    def finish_part(self) -> None:
        self._finished += 1
        self._bar.advance(self._task)

    def _show(self) -> None:
        self._shown_at = time.monotonic()
        label = f"{self._verb} part {self._finished + 1:,} of {self._parts:,}: {self._items:,} {self._noun} so far"
        self._bar.update(self._task, description=label)
        if not console.is_terminal:
            say(f"{label}.")


@contextmanager
def item_counter(verb: str, noun: str, parts: int) -> Iterator[ItemCounter]:
    with progress_bar() as bar:
        yield ItemCounter(bar, verb, noun, parts)

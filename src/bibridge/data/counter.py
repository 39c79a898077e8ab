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


class ImageCounter:
    """The bar moves by parts, and its label by images. A log file gets a line now and then."""

    def __init__(self, bar: Progress, verb: str, parts: int) -> None:
        self._bar, self._verb, self._parts = bar, verb, parts
        self._task = bar.add_task(verb, total=parts)
        self._images = self._finished = 0
        self._shown_at = time.monotonic()

    def count(self, images: Iterable[T]) -> Iterator[T]:
        interval = _SECONDS_PER_REFRESH if console.is_terminal else _SECONDS_PER_LOG_LINE
        for image in images:
            self._images += 1
            if time.monotonic() - self._shown_at >= interval:
                self._show()
            yield image

    def finish_part(self) -> None:
        self._finished += 1
        self._bar.advance(self._task)

    def _show(self) -> None:
        self._shown_at = time.monotonic()
        label = f"{self._verb} part {self._finished + 1:,} of {self._parts:,}: {self._images:,} images so far"
        self._bar.update(self._task, description=label)
        if not console.is_terminal:
            say(f"{label}.")


@contextmanager
def image_counter(verb: str, parts: int) -> Iterator[ImageCounter]:
    with progress_bar() as bar:
        yield ImageCounter(bar, verb, parts)

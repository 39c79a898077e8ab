"""Progress and notes. They go to standard error, which leaves standard output for results."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from bibridge.runtime.errors import printable

T = TypeVar("T")

# torchrun sets RANK, and one process's voice is enough.
console = Console(stderr=True, highlight=False, quiet=os.environ.get("RANK", "0") != "0")


def say(message: str) -> None:
    console.print(printable(message), markup=False, emoji=False, soft_wrap=True)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=printable(description))


def one_line(text: str) -> str:
    """A model can spell control characters, which a terminal would obey and text layout fails on."""
    return "".join(letter if letter.isprintable() else " " for letter in text)

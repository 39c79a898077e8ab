"""Data that is read a part at a time, whatever its files and its items are."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, Literal, TypeVar, get_args

from bibridge.runtime.errors import some_of

Item = TypeVar("Item")
Result = TypeVar("Result")
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
"""A split's place here is its rank: where two are named for one thing, the higher wins."""

_MOST_THREADS = 16
# Decoders release the interpreter lock. An item that takes less than this is mostly Python, and threads would
# only fight over the lock.
_SECONDS_WORTH_A_THREAD = 5e-4
_GRACE_SECONDS = 0.01


@dataclass(frozen=True)
class Skip:
    """Something that could not be used."""

    item: str
    reason: str
    """One of a few fixed phrases, so that skips can be counted by reason."""
    detail: str = ""


@dataclass(frozen=True)
class Part(Generic[Item]):
    """A piece of the data that can be read alone, such as one tar. No item is in two parts."""

    name: str
    read: Callable[[], Iterator[Item | Skip]]
    """Yields the same things in the same order on every call."""


@dataclass(frozen=True)
class PairSource(Generic[Item]):
    name: str
    """The data as the user named it."""
    format: str
    parts: Sequence[Part[Item]]
    fingerprint: Callable[[], str]
    """Changes when the data does, and not when it is moved or copied."""
    sides: tuple[str, str] = ("", "")
    """What the user calls them."""
    again: Any = None
    """Of a data set in Python that has an index: its `Rereadable`, for live training."""

    def read(self) -> Iterator[Item | Skip]:
        for part in self.parts:
            yield from part.read()

    def entries(self) -> Iterator[Item]:
        return (thing for thing in self.read() if not isinstance(thing, Skip))


def in_words(skips: Iterable[Skip]) -> str:
    """A few of each reason."""
    by_reason: dict[str, list[str]] = {}
    for skip in skips:
        by_reason.setdefault(skip.reason, []).append(skip.item + (f" ({skip.detail})" if skip.detail else ""))
    return "; ".join(f"{reason}: {some_of(items, 3)}" for reason, items in by_reason.items())


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def in_threads_if_slow(load: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    deadline = time.monotonic() + _GRACE_SECONDS
    for done, item in enumerate(items):
        if time.monotonic() > deadline + done * _SECONDS_WORTH_A_THREAD:
            with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
                yield from threads.map(load, items[done:])
            return
        yield load(item)

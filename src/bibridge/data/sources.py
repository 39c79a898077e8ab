"""Data that is read a part at a time, whatever its files and its items are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar, get_args

Item = TypeVar("Item")
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
"""A split's place here is its rank: where two are named for one thing, the higher wins."""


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

    def read(self) -> Iterator[Item | Skip]:
        for part in self.parts:
            yield from part.read()

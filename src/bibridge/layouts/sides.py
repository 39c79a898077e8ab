"""What a task asks for: two sides, each of a modality that turns a field into an item."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bibridge.data.decoding import Decoder
from bibridge.data.sources import Skip, Split
from bibridge.layouts import skips


class Modality(ABC):
    """How its fields are recognised."""

    noun: str
    suffixes: Collection[str]
    """Of the files that hold one item."""
    most_bytes: int
    """Of such a file, where it is read into memory."""
    columns: Sequence[str]
    """Its usual column names, best first. Letter case, spaces and punctuation do not count."""
    tar_fields: Sequence[str]
    """What follows the key of a tar's member, where that is no suffix."""

    def is_file(self, name: str) -> bool:
        return name[name.rfind(".") :].lower() in self.suffixes


class FileModality(Modality):
    """Its field holds a file's name or bytes, or an object, which is decoded only when it is needed."""

    @abstractmethod
    def holds(self, content: Any) -> bool:
        """Whether these bytes are, or this object is, one of its items."""

    @abstractmethod
    def may_be_file(self, name: str) -> bool:
        """Whether the file may be one of its own, in a format that cannot be read."""

    @abstractmethod
    def load(self, content: Any) -> Any:
        """The item. It raises where there is none, which is so for a `Skip` too."""

    @abstractmethod
    def identity(self, content: Any) -> Path | bytes | Skip:
        """Of an object: the file that it merely stands for, a hash of its item, or why it has none."""

    def notice(self, contents: Iterable[Any]) -> None:
        """Learn what one object alone cannot say, such as the range of the data set's values."""


class InlineModality(Modality):
    """Its field holds the items themselves. Several may go with one item of the other side."""

    rival_columns: Sequence[str]
    """Those of `columns` of which a table that has two gets a word."""
    numbered_columns: Sequence[str]
    """Those that may come numbered, as in caption_0 and caption_1."""
    tentative_columns: Sequence[str]
    """A last resort, since tables of other things use these names too."""

    @abstractmethod
    def items(self, cell: Any, row: str, decoder: Decoder, where: str) -> tuple[list[Any], list[Skip]]:
        """The usable ones, and a skip for each of the others."""


@dataclass(frozen=True)
class Side:
    modality: Modality
    name: str
    flag: str
    column: str | None = None
    """The value of that flag."""

    @property
    def key(self) -> str:
        """Its field, in rows whose layout has no names of its own."""
        return self.column or self.name


@dataclass(frozen=True, slots=True)
class Entry:
    """One pair, or one file with all the inline items that go with it. A task's subclass names its parts."""

    item: str
    """Names it in messages, and is the same wherever the data is moved to."""
    split: Split | None
    """None where the data does not say."""
    contents: tuple[Any, ...]
    """Of each side in files: a path, bytes, an object or what fetches it, or the `Skip` that says why there is none."""
    inline: tuple[Any, ...]
    sides: "Sides"
    identity: Hashable = None
    """Equal for rows that are known to hold the same file."""

    @property
    def pairs(self) -> int:
        return len(self.inline) or 1

    def item_of(self, side: int) -> Any:
        """Decodes it. Safe to call from any thread."""
        content = self.contents[side]
        return self.sides.in_files[side].load(content() if callable(content) else content)


@dataclass(frozen=True, eq=False)
class Sides:
    """The first is in files. The second is inline, or else of the very same modality."""

    first: Side
    second: Side
    entry: Callable[..., Entry] = Entry
    decoder: Decoder = field(default_factory=Decoder)
    root: Path | None = None
    """Where the files are, if not near their table."""

    @cached_property
    def inline(self) -> InlineModality | None:
        modality = self.second.modality
        return modality if isinstance(modality, InlineModality) else None

    @cached_property
    def in_files(self) -> list[FileModality]:
        return [side.modality for side in self.both if isinstance(side.modality, FileModality)]

    @property
    def files(self) -> FileModality:
        assert isinstance(self.first.modality, FileModality)
        return self.first.modality

    @property
    def both(self) -> tuple[Side, Side]:
        return self.first, self.second

    def fields(self, first: Any, second: Any, split: Any = None) -> dict[str, Any]:
        return {self.first.key: first, self.second.key: second, "split": split}

    def lacking(self, side: int) -> str:
        """The reason to skip a row without that side, such as "image has no caption"."""
        absent, present = self.both[side].modality, self.both[1 - side].modality
        return f"{present.noun} has no {absent.noun}" if self.inline else skips.NO_PARTNER


def unwrapped(cell: Any) -> Any:
    """Hugging Face keeps a file as a mapping."""
    return (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)

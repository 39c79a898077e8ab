"""What every reader of captioned images yields, whatever the files look like."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from PIL import Image

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
"""A split's place here is its rank: where two are named for one thing, the higher wins."""


@dataclass(frozen=True)
class Entry:
    """One image with all of its captions. The image is not decoded until `load` is called."""

    item: str
    """Names the image in messages, and is the same wherever the data is moved to."""
    captions: tuple[str, ...]
    split: Split | None
    """None where the data does not say."""
    load: Callable[[], Image.Image]
    """Upright RGB at full size. Raises `bibridge.images.UnreadableImage`. Safe to call from any thread."""


@dataclass(frozen=True)
class Skip:
    """Something that could not be used."""

    item: str
    reason: str
    """One of a few fixed phrases, so that skips can be counted by reason."""
    detail: str = ""


@dataclass(frozen=True)
class Part:
    """A piece of the data that can be read alone, such as one tar. No image is in two parts."""

    name: str
    read: Callable[[], Iterator[Entry | Skip]]
    """Yields the same things in the same order on every call."""


@dataclass(frozen=True)
class PairSource:
    name: str
    """The data as the user named it."""
    format: str
    parts: Sequence[Part]
    fingerprint: Callable[[], str]
    """Changes when the data does, and not when it is moved or copied."""

    def read(self) -> Iterator[Entry | Skip]:
        for part in self.parts:
            yield from part.read()

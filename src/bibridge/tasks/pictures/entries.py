"""What every reader of paired pictures yields, whatever the files look like."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from bibridge.data.sources import Skip, Split
from bibridge.modalities.picture.files import UnreadableImage

UNEQUAL_SIZES = "unequal sizes"
NO_PARTNER = "no partner"
NO_PICTURE = "no picture"
NOT_FINITE = "values that are not finite"

Pictures = tuple[Image.Image, Image.Image]


@dataclass(frozen=True)
class Entry:
    """One pair, which is not decoded until it is loaded."""

    item: str
    split: Split | None
    """None where the data does not say."""
    read: Callable[[], Pictures]
    """As `open_as_stored` gives them. Raises `UnreadableImage`."""

    def load(self) -> Pictures | Skip:
        try:
            first, second = self.read()
        except UnreadableImage as error:
            return Skip(self.item, error.reason, str(error).rstrip("."))
        if first.size != second.size:
            return Skip(self.item, UNEQUAL_SIZES, "{} x {} and {} x {}".format(*first.size, *second.size))
        if not all(np.isfinite(np.asarray(side)).all() for side in (first, second) if side.mode == "F"):
            return Skip(self.item, NOT_FINITE)
        return first, second


@dataclass(frozen=True)
class PicturePairs:
    name: str
    """The data as the user named it."""
    format: str
    sides: tuple[str, str]
    """What the user calls them."""
    read: Callable[[], Iterable[Entry | Skip]]
    """Yields the same things in the same order on every call."""
    fingerprint: Callable[[], str]
    """Changes when the data does, and not when it is moved or copied."""
    rows: Any = None
    """Where they come from a data set in Python: its `Rows`, of which entry i is row i."""

    def entries(self) -> Iterator[Entry]:
        return (thing for thing in self.read() if isinstance(thing, Entry))

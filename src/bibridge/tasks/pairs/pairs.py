"""Two lists of items that belong together, row by row."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.modalities.table.frames import is_frame
from bibridge.model.codec import Codec
from bibridge.runtime.errors import BibridgeError

_ITEMS_PER_PASS = 256


@dataclass(frozen=True)
class Pairs:
    """DATA for `train`, `inspect`, `evaluate` and `compare`, whose two sides may be of any modality.

    `source` and `target` are lists or arrays of one length. `codecs` names the codec of each: "text", "image",
    "table" or a plug-in's. `splits` may call each row "train", "validation" or "test". A split that it does not
    name is drawn from the training rows.
    """

    source: Any = field(repr=False)
    target: Any = field(repr=False)
    codecs: tuple[str, str]
    splits: Sequence[str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if (
            isinstance(self.codecs, str)
            or len(self.codecs) != 2
            or not all(isinstance(n, str) for n in self.codecs)
        ):
            raise BibridgeError(f'codecs must be two names, such as ("text", "image"), not {self.codecs!r}.')
        columns = {"source": self.source, "target": self.target} | (
            {} if self.splits is None else {"splits": self.splits}
        )
        for name, items in columns.items():
            if isinstance(items, str | bytes | Mapping) or not (
                isinstance(items, Sized) and hasattr(items, "__getitem__")
            ):
                raise BibridgeError(
                    f"The {name} of Pairs must be a list or an array, not a {type(items).__name__}."
                )
            if len(items) != len(self.source):
                raise BibridgeError(
                    f"Every row needs a partner, but the source has {len(self.source):,} rows and the {name} "
                    f"{len(items):,}. Give them the same rows."
                )


def take(items: Any, rows: Sequence[int] | np.ndarray) -> Any:
    """Arrays and tables stay what they are. Anything else becomes a list."""
    rows = np.asarray(rows, np.int64)
    if isinstance(items, np.ndarray | Tensor):
        return items[rows]
    if is_frame(items):
        return items.iloc[rows]
    by_place = getattr(items, "iloc", items)
    return [by_place[row] for row in rows.tolist()]


def stored_rows(codec: Codec, items: Any, rows: Sequence[int] | np.ndarray) -> np.ndarray:
    """Those items as the codec stores them, encoded a few at a time."""
    passes = []
    for start in range(0, len(rows), _ITEMS_PER_PASS):
        some = rows[start : start + _ITEMS_PER_PASS]
        passes.append(codec.store(take(items, some)))
        if not (finite := np.isfinite(passes[-1].reshape(len(some), -1)).all(1)).all():
            raise BibridgeError(
                f"The {codec.modality} codec turned item {some[int(finite.argmin())]:,} (counting from 0) into numbers "
                "that are not finite. Check that item, and that the codec never divides by zero."
            )
    return np.concatenate(passes)


def endpoints_of(codec: Codec, items: Any, rows: Sequence[int] | np.ndarray) -> Tensor:
    """(rows, ...), on the CPU."""
    stored = torch.from_numpy(stored_rows(codec, items, rows))
    return torch.cat([codec.endpoint(some.to(codec.device)).cpu() for some in stored.split(_ITEMS_PER_PASS)])

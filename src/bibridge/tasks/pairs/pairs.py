"""Two lists of items that belong together, row by row."""

import hashlib
import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, fields, is_dataclass
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.data.matrices import digest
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


def content_digest(item: Any, names_files: bool = True) -> str:
    """Of what an item holds, and not of its encoding, whose last digits depend on the machine."""
    if isinstance(item, Tensor):
        item = item.detach().cpu().double().numpy()
    if isinstance(item, Image.Image):
        item = np.asarray(item)
    if isinstance(item, np.ndarray) and item.dtype != object:
        return digest([item])
    is_path = isinstance(item, Path) or (names_files and isinstance(item, str) and "." in item)
    if is_path and os.path.isfile(item):  # noqa: PTH113 - pathlib raises on a long text
        with Path(item).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if item is None or isinstance(item, str | bytes | Path | Number | np.generic):
        return digest([str(item)])
    if is_frame(item):
        return content_digest([list(item.columns), item.to_numpy()])
    if isinstance(item, Mapping):
        return content_digest(list(item.items()))
    if isinstance(item, Sized) and hasattr(item, "__getitem__"):
        by_place = getattr(item, "iloc", item)
        return digest(content_digest(by_place[place], names_files) for place in range(len(item)))
    # The repr of an unknown object may hold its address, so only a dataclass is looked into.
    return content_digest(
        [getattr(item, each.name) for each in fields(item)] if is_dataclass(item) else type(item).__name__
    )

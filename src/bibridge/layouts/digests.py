"""Telling objects apart by what they hold."""

import hashlib
import os
from collections.abc import Hashable, Iterator, Mapping, Sized
from dataclasses import fields, is_dataclass
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from bibridge.data.matrices import digest
from bibridge.layouts.fingerprints import content_key


def row_contents(items: Any, names_files: bool) -> Iterator[Hashable]:
    """Equal for items that are copies. Objects that cannot be looked into are never taken for copies."""
    items = items.to_numpy() if hasattr(items, "iloc") else items
    if isinstance(items, np.ndarray) and items.dtype.kind in "biuf":
        return (content_key(row.tobytes()) for row in items)
    return (content_digest(items[row], names_files, os.urandom(8).hex()) for row in range(len(items)))


def content_digest(item: Any, names_files: bool = True, unknown: str = "") -> str:
    """Of what an item holds, and not of its encoding, whose last digits depend on the machine.

    `unknown` stands for the content of an object that cannot be looked into.
    """
    if hasattr(item, "detach"):
        item = item.detach().cpu().double().numpy()
    if hasattr(item, "getbands"):
        item = np.asarray(item)
    if isinstance(item, np.ndarray) and item.dtype != object:
        return digest([item])
    is_path = isinstance(item, Path) or (names_files and isinstance(item, str) and "." in item)
    if is_path and os.path.isfile(item):  # noqa: PTH113 - pathlib raises on a long text
        with Path(item).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if item is None or isinstance(item, str | bytes | Path | Number | np.generic):
        return digest([str(item)])
    if hasattr(item, "iloc") and hasattr(item, "columns"):
        return content_digest([list(item.columns), item.to_numpy()], unknown=unknown)
    if isinstance(item, Mapping):
        return content_digest(list(item.items()), unknown=unknown)
    if isinstance(item, Sized) and hasattr(item, "__getitem__"):
        by_place = getattr(item, "iloc", item)
        return digest(content_digest(by_place[place], names_files, unknown) for place in range(len(item)))
    if is_dataclass(item):
        return content_digest([getattr(item, each.name) for each in fields(item)], unknown=unknown)
    return content_digest(type(item).__name__ + unknown)  # Its repr may hold its address.

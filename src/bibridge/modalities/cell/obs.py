"""Columns of obs as categories, whether they were stored as numbers, text or categories."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bibridge.modalities.table.ids import as_texts
from bibridge.modalities.table.numeric_table import unknown_key
from bibridge.runtime.errors import some_of, warn

_NO_TYPE = ("na", "n/a", "#n/a", "<na>", "nan", "none", "null", "-", "?")


class Categories(NamedTuple):
    ids: np.ndarray
    """For each cell, a place in `names`, or -1 for none."""
    names: list[str]

    def of(self, rows: np.ndarray, first: Sequence[str] = ()) -> "Categories":
        """Of some cells only. The names are `first`, then any others that these cells have."""
        ids = self.ids[rows]
        names = list(dict.fromkeys([*first, *(self.names[n] for n in np.unique(ids[ids >= 0]))]))
        return Categories(_renumbered(ids, self.names, names), names)


def is_blank(text: str) -> bool:
    """Also what `astype(str)` makes of a missing value."""
    return text in ("", "nan", "NaN", "<NA>")


def read_categories(adata: Any, key: str, flag: str, is_none: Callable[[str], bool] = is_blank) -> Categories:
    """The names are in natural order (c2 before c10), so they do not depend on the order of the cells."""
    if key not in adata.obs:
        raise unknown_key("The cells have no obs column", key, map(str, adata.obs), flag)
    ids, values = adata.obs[key].factorize()
    texts = as_texts(np.asarray(values))
    names = sorted({text for text in texts if not is_none(text)}, key=_natural_order)
    return Categories(_renumbered(ids, texts, names), names)


def read_labels(adata: Any, key: str, flag: str = "--label-key") -> Categories:
    """Cell types. R and spreadsheets write a missing one as a word, which must not become a fate."""
    written = read_categories(adata, key, flag)
    names = [name for name in written.names if name.casefold() not in _NO_TYPE]
    ids = _renumbered(written.ids, written.names, names)
    if count := int(((ids < 0) & (written.ids >= 0)).sum()):
        words = some_of(repr(name) for name in written.names if name not in names)
        warn(
            f"{count:,} cells have {words} in obs[{key!r}], which is read as no type. If it is one, rename it."
        )
    return Categories(ids, names)


def _renumbered(ids: np.ndarray, old_names: list[str], names: list[str]) -> np.ndarray:
    places = {name: place for place, name in enumerate(names)}
    return np.array([*(places.get(name, -1) for name in old_names), -1], np.int64)[ids]


def _natural_order(text: str) -> tuple[list[str | int], str]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", text))], text

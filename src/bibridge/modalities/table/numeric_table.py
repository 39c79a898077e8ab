"""A table of finite numbers, with whatever names came with it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import Any, Self

import numpy as np
from scipy import sparse

from bibridge.data.matrices import Matrix, as_csr, first_not_finite
from bibridge.modalities.table.ids import Cells, as_texts, is_numbering, name_key
from bibridge.modalities.table.spelling import is_word
from bibridge.runtime.errors import BibridgeError, did_you_mean, some_of
from bibridge.runtime.limits import Limit, require_within


@dataclass(frozen=True)
class NumericTable:
    name: str
    """What messages call it."""
    values: Matrix
    """(rows, columns) float64."""
    columns: list[str] | None = None
    id_columns: Mapping[str, list[str]] = field(default_factory=dict)
    """Those that together name a row. Row names and row numbers come under the empty name."""
    splits: list[str] | None = None
    """Each row's split, as it was written."""
    slot: str | None = None
    """Which part of its file this is."""
    candidates: Mapping[str, Cells] = field(default_factory=dict)
    """Columns of text or whole numbers, which the other table may show to be ids."""
    gaps: tuple[int, ...] = ()
    """The rows that came after an empty one in the file."""

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def ids(self) -> list[str] | None:
        return [" / ".join(parts) for parts in zip(*self.id_columns.values(), strict=True)] or None

    @cached_property
    def has_ids(self) -> bool:
        """The row numbers that pandas and R add are no ids."""
        return bool(self.ids and (any(self.id_columns) or not is_numbering(self.ids)))

    def take(self, rows: np.ndarray) -> Self:
        ids = {name: [texts[row] for row in rows] for name, texts in self.id_columns.items()}
        splits = self.splits and [self.splits[row] for row in rows]
        return replace(self, values=self.values[rows], id_columns=ids, splits=splits, candidates={})

    def with_ids_from(self, names: Sequence[str]) -> Self:
        """These candidates name the rows, and are no longer among the values."""
        columns, cells = self.columns or [], {**self.id_columns, **self.candidates}
        kept = [place for place, column in enumerate(columns) if column not in names]
        ids = {name: as_texts(cells[name]) for name in names}
        if len(kept) == len(columns):
            return replace(self, id_columns=ids)
        if not kept:
            raise BibridgeError(f"{self.name} has only ids ({some_of(names)}), and no measurements.")
        return replace(self, values=self.values[:, kept], columns=[columns[n] for n in kept], id_columns=ids)

    def matching(self, columns: list[str] | None, width: int) -> Self:
        """With the columns that a model knows: by name where both have names, or else by position."""
        if not columns and self.columns and {*numbered_columns(width)} <= {*self.columns}:
            columns = numbered_columns(width)  # As our own results name them.
        if columns and self.columns and columns != self.columns:
            places = find_columns(columns, self.columns, self.name)
            return replace(self, values=self.values[:, places], columns=columns)
        if self.values.shape[1] != width:
            known = f" ({some_of(columns)})" if columns else ""
            # A mistyped number in the first column passes for the name of its row.
            if self.ids and is_word(self.ids[0]) and self.values.shape == (1, width - 1):
                known += f". {self.ids[0]!r} is no number, and was read as the name of the row"
            raise BibridgeError(
                f"{self.name} has {self.values.shape[1]:,} columns, but the model expects {width:,}{known}. "
                "Give the columns that it was trained on, and check the direction (--reverse)."
            )
        return self


def numbered_columns(width: int) -> list[str]:
    """The names of columns that came without any."""
    return [f"column_{number}" for number in range(width)]


def find_columns(wanted: Sequence[str], present: Sequence[str], name: str) -> list[int]:
    """The place of each wanted column. Repeats of a name are matched in order."""
    # Names that differ only in letter case are one name, unless either side tells two apart in that way.
    loose = all(len({*map(name_key, names)}) == len(set(names)) for names in (wanted, present))
    form = name_key if loose else partial(unicodedata.normalize, "NFC")
    places = {key: place for place, key in enumerate(_counted(map(form, present)))}
    keys = _counted(map(form, wanted))
    if missing := [column for column, key in zip(wanted, keys, strict=True) if key not in places]:
        raise BibridgeError(
            f"{name} lacks {len(missing):,} of the model's {len(wanted):,} columns: {some_of(missing)}. "
            f"It has {some_of(present)}. Name the columns as in training, and check the direction (--reverse)."
        )
    return [places[key] for key in keys]


def _counted(names: Iterable[str]) -> list[tuple[str, int]]:
    repeats: dict[str, Iterator[int]] = defaultdict(count)
    return [(name, next(repeats[name])) for name in names]


def checked_matrix(array: Any, name: str) -> Matrix:
    """A numeric array as a float64 matrix of finite numbers. A vector is one column."""
    if array.dtype.kind not in "biuf":
        raise BibridgeError(f"{name} holds values of type {array.dtype}. Convert them to real numbers.")
    if array.ndim == 1 or (array.ndim == 3 and array.shape[1] == 1):  # The latter is a result of ours.
        array = array.reshape(array.shape[0], array.shape[2] if array.ndim == 3 else 1)
    if array.ndim != 2 or 0 in array.shape:
        raise BibridgeError(f"{name} has the shape {array.shape}. Give a table of rows and columns.")
    require_within(Limit.COLUMNS, f"The width of {name}", array.shape[1], "Give fewer.")
    matrix = as_csr(array) if sparse.issparse(array) else np.asarray(array, np.float64)
    if found := first_not_finite(matrix):
        row, column, value = found
        raise not_a_number(name, row_place(row, None), column_place(column, None), value)
    return matrix


def row_place(row: int, ids: Sequence[str] | None) -> str:
    return f"row {row + 1} (index {row}{'' if ids is None else f', id {ids[row]!r}'})"


def column_place(column: int, columns: Sequence[str] | None) -> str:
    if columns is not None and columns[column]:
        return f"column {columns[column]!r}"
    return f"column {column + 1} (index {column})"


def not_a_number(name: str, row: str, column: str, value: object) -> BibridgeError:
    shown = "NaN" if value != value else repr(str(value)[:40]) if str(value) else "an empty cell"
    return BibridgeError(
        f"{name}, {row}, {column}: {shown} is not a finite number. Put one there, or remove the row or column."
    )


def unknown_key(what: str, key: str, keys: Iterable[str], flag: str) -> BibridgeError:
    """`what` says where the key was sought, as in "cells.h5ad has no obs column"."""
    keys = list(keys)
    if not keys:
        return BibridgeError(f"{what} {key!r}, and no others. Add it, or leave out {flag}.")
    hint = did_you_mean(key, keys)
    hint = f" {hint}" if hint.endswith("?") else ""
    return BibridgeError(f"{what} {key!r}.{hint} Set {flag} to one of: {some_of(keys, limit=40)}.")

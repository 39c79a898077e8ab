"""Deciding which row of one table belongs with which row of the other."""

from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from bibridge.modalities.table.ids import are_distinct, id_keys, is_numbering
from bibridge.modalities.table.numeric_table import NumericTable
from bibridge.modalities.table.settings import TableSettings
from bibridge.runtime.errors import BibridgeError, some_of, warn

_BY_POSITION = "If row n of one belongs with row n of the other, --set tables.pair_by=position"
_LEAST_ROWS = 8
"""In fewer rows, two measurements may well have the same values."""


class LinedUp(NamedTuple):
    source: NumericTable
    target: NumericTable
    """With its rows in the order of the source's."""
    paired_by: str
    """In words."""


def line_up(
    source: NumericTable, target: NumericTable, settings: TableSettings, trained: bool, apart: bool
) -> LinedUp:
    """Tables that are not `apart` are slots of one file. The columns of a `trained` model stay measurements."""
    by_id = settings.pair_by == "id"
    if not apart and len(source) == len(target) and source.ids == target.ids:
        return LinedUp(source, target, "position, within one file")
    if by_id and not (_has_ids(source) and _has_ids(target)):
        source, target = _with_shared_ids(source, target, trained)
    if len(source) != len(target):
        raise BibridgeError(
            f"Every row needs a partner, but {source.name} has {len(source):,} rows and {target.name} has "
            f"{len(target):,}. {_unpaired(source, target)}Give both the same rows."
        )
    if not by_id:
        return LinedUp(source, target, "position, as tables.pair_by says")
    if not (source.ids and target.ids and (_has_ids(source) or _has_ids(target))):
        return _by_position(source, target, settings, trained)
    ours, theirs = _keys(source.ids, target.ids)
    if set(ours) != set(theirs):
        # Row numbers say nothing against names, nor against numbers that start at 1.
        numbered = [is_numbering(ours), is_numbering(theirs)]
        if all(numbered) or (any(numbered) and set(source.ids).isdisjoint(target.ids)):
            return _by_position(source, target, settings, trained)
        raise BibridgeError(
            f"The ids of the rows disagree. {_unpaired(source, target)}Give both the same ids, or name "
            f"another column of them with --id-column. {_BY_POSITION}"
        )
    names = " and ".join(
        dict.fromkeys(repr(t.id_column) if t.id_column else "the row names" for t in (source, target))
    )
    if ours == theirs:
        return LinedUp(source, target, f"id ({names}), in the same order in both tables")
    if repeats := [text for keys in (theirs, ours) for text, count in Counter(keys).items() if count > 1]:
        raise BibridgeError(
            f"The rows of {target.name} are in another order than the source's, and ids repeat "
            f"({some_of(dict.fromkeys(repeats))}). Make the ids unique, or name another column of them with "
            f"--id-column. {_BY_POSITION}"
        )
    places = {text: place for place, text in enumerate(theirs)}
    in_order = target.take(np.array([places[text] for text in ours]))
    return LinedUp(source, in_order, f"id ({names}), in another order in each table")


def _has_ids(table: NumericTable) -> bool:
    """The row numbers that pandas and R add are no ids."""
    return bool(table.ids and (table.id_column or not is_numbering(table.ids)))


def _keys(ours: list[str], theirs: list[str]) -> tuple[list[str], list[str]]:
    """As they were written, if that is enough, since 01 and 1 may be two rows."""
    return (ours, theirs) if set(ours) == set(theirs) else (id_keys(ours), id_keys(theirs))


def _with_shared_ids(
    source: NumericTable, target: NumericTable, trained: bool
) -> tuple[NumericTable, NumericTable]:
    """A column whose distinct values the other table has too holds ids, whatever its name."""

    def choices(table: NumericTable) -> list[tuple[str | None, list[str]]]:
        if _has_ids(table):
            return [(None, id_keys(table.ids or []))]
        needed = table.columns or [] if trained or table.values.shape[1] == 1 else []
        free = [name for name in table.candidates if name not in needed]
        return [(name, id_keys(table.candidates[name])) for name in free]

    for (our_name, ours), (their_name, theirs) in product(choices(source), choices(target)):
        shared = len(set(ours) & set(theirs))
        same_name = (our_name or source.id_column) == (their_name or target.id_column)
        # Under one name, ids that partly differ are still ids, and will be refused as such.
        most = max(len(ours), len(theirs))
        if most < _LEAST_ROWS or not (shared == most or (same_name and shared > 0.8 * most)):
            continue
        sides = [(source, our_name), (target, their_name)]
        modelled = [name for table, name in sides if name in (table.columns or ())]
        if ours == theirs and not modelled:
            continue  # It would change nothing.
        if modelled:
            warn(
                f"Column {modelled[0]!r} has the same distinct numbers as the other table, so it was read as "
                f"ids and is not modelled. --id-column confirms it. If it is a measurement, --set "
                "tables.pair_by=position"
            )
        source, target = (table.with_ids_from(name) if name else table for table, name in sides)
        break
    return source, target


def _by_position(
    source: NumericTable, target: NumericTable, settings: TableSettings, trained: bool
) -> LinedUp:
    if _has_ids(source) and _has_ids(target):
        problem = f"The ids of the rows disagree. {_unpaired(source, target)}"
        if settings.id_column:
            raise BibridgeError(f"{problem}Give both the same ids. {_BY_POSITION}")
        warn(f"{problem}The rows were paired by position. --id-column names another column of ids.")
        return LinedUp(source, target, "position, since the ids of one table only count its rows")
    without = [table for table in (source, target) if not _has_ids(table)]
    for table in without:
        if settings.id_column and table.columns:
            raise BibridgeError(
                f"{table.name} has no column {settings.id_column!r}. If its ids have another name, give "
                f"--id-column both names, with a comma between them. {_BY_POSITION}"
            )
        if not trained and _starts_with_serial_numbers(table):
            column = repr(table.columns[0]) if table.columns else "1"
            warn(
                f"{table.name}: column {column} looks like ids, but is modelled as a measurement, and the "
                f"rows are paired by position. If it holds ids, give --id-column {column}."
            )
    if not trained and (shared := _shuffled_column(source, target)):
        warn(
            f"Both tables have the same values in column {shared!r}, but in another order, and the rows are paired "
            "by position. If it holds ids, sort both tables by it, or give each row its own and add --id-column."
        )
    lacking = "neither table has" if without[1:] else f"{without[0].name} has no"
    return LinedUp(source, target, f"position, since {lacking} ids")


def _shuffled_column(source: NumericTable, target: NumericTable) -> str | None:
    """Ids that repeat, as a patient's do over several visits, pass for a measurement."""
    if not (isinstance(source.values, np.ndarray) and isinstance(target.values, np.ndarray)):
        return None
    theirs = dict(zip(target.columns or (), target.values.T, strict=False))
    for name, ours in zip(source.columns or (), source.values.T, strict=False):
        shuffled = name in theirs and (ours != theirs[name]).any()
        if (
            shuffled
            and np.array_equal(np.sort(ours), np.sort(theirs[name]))
            and len(set(ours)) >= _LEAST_ROWS
        ):
            return name
    return None


def _starts_with_serial_numbers(table: NumericTable) -> bool:
    if not isinstance(table.values, np.ndarray) or len(table) < _LEAST_ROWS or table.values.shape[1] < 2:
        return False
    first = table.values[:, 0]
    return bool(
        (first == first.round()).all() and np.ptp(first) < 2 * len(first) and are_distinct(first.tolist())
    )


def _unpaired(source: NumericTable, target: NumericTable) -> str:
    if not (source.ids and target.ids):
        return ""
    sentences = []
    for one, other in ((source, target), (target, source)):
        known, ids = set(id_keys(other.ids or [])), one.ids or []
        if alone := sorted({text for text, key in zip(ids, id_keys(ids), strict=True) if key not in known}):
            sentences.append(f"Only {one.name} has the ids {some_of(alone)}. ")
    return "".join(sentences)

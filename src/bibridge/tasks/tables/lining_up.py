"""Deciding which row of one table belongs with which row of the other."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from bibridge.modalities.table.ids import are_distinct, id_keys, is_id_name, is_numbering, name_key
from bibridge.modalities.table.numeric_table import NumericTable
from bibridge.modalities.table.settings import TableSettings
from bibridge.modalities.table.spelling import is_number
from bibridge.runtime.errors import BibridgeError, some_of, warn

_BY_POSITION = "If row n of one belongs with row n of the other, --set tables.pair_by=position"
_RANKING = re.compile(r"rank|place|order|position", re.IGNORECASE)
"""Two rankings have the same distinct values too."""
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
    share_rows = source.name == target.name or not (source.candidates or target.candidates)
    if not apart and share_rows and len(source) == len(target) and source.ids == target.ids:
        return LinedUp(source, target, "position, within one file")
    by_id, asked = settings.pair_by == "id", bool(settings.id_column)
    are_named = all(table.has_ids and (asked or are_distinct(table.ids or [])) for table in (source, target))
    if by_id and not are_named:
        source, target = _with_shared_ids(source, target, trained)
    if len(source) != len(target):
        raise BibridgeError(
            f"Every row needs a partner, but {source.name} has {len(source):,} rows and {target.name} has "
            f"{len(target):,}. {_unpaired(source, target)}Give both the same rows."
        )
    if not by_id:
        return LinedUp(source, target, "position, as tables.pair_by says")
    ours, theirs = _keys(source, target)
    without = [table for table in (source, target) if not table.has_ids]
    # Row numbers say nothing against names, but they do against the row numbers of a shuffled DataFrame.
    if without[1:] or (without and set(ours).isdisjoint(theirs)):
        _check_pairing_by_position(source, target, settings, trained)
        lacking = "neither table has" if without[1:] else f"{without[0].name} has no"
        return LinedUp(source, target, f"position, since {lacking} ids")
    if set(ours) != set(theirs):
        raise BibridgeError(
            f"The ids of the rows disagree. {_unpaired(source, target)}Give both the same ids, or name "
            f"another column of them with --id-column. {_BY_POSITION}"
        )
    names = (", ".join(map(repr, filter(None, t.id_columns))) or "the row names" for t in (source, target))
    by = f"id ({' and '.join(dict.fromkeys(names))})"
    if ours == theirs:
        if not asked and (is_numbering(source.ids or []) or not are_distinct(ours)):
            _refuse_shuffled_columns(source, target)
        return LinedUp(source, target, f"{by}, in the same order in both tables")
    if not are_distinct(ours):
        counts = Counter(ours)
        repeats = {text: None for text, key in zip(source.ids or [], ours, strict=True) if counts[key] > 1}
        raise BibridgeError(
            f"The rows of {target.name} are in another order than the source's, and they cannot be paired by "
            f"{by}, since ids repeat ({some_of(repeats)}). Give --id-column all the columns that together name a "
            f"row, with commas between them. {_BY_POSITION}"
        )
    places = {key: place for place, key in enumerate(theirs)}
    in_order = target.take(np.array([places[key] for key in ours]))
    return LinedUp(source, in_order, f"{by}, in another order in each table")


def _keys(source: NumericTable, target: NumericTable) -> list[list[Hashable]]:
    """Each table's ids. They stay as they were written if that is enough, since 01 and 1 may be two rows."""
    columns = [[*table.id_columns.values()] for table in (source, target)]
    ours, theirs = (set(zip(*each, strict=True)) for each in columns)
    return [[*zip(*(each if ours == theirs else map(id_keys, each)), strict=True)] for each in columns]


def _with_shared_ids(source: NumericTable, target: NumericTable, trained: bool) -> list[NumericTable]:
    """Columns that tell the rows apart, and whose values the other table has too, hold ids whatever their names."""
    tables = [source, target]
    ours, theirs = (_possible_ids(table, trained) for table in tables)
    for our_names, their_names in _choices(ours, theirs) if len(source) >= _LEAST_ROWS else ():
        first = [*zip(*(ours[name] for name in our_names), strict=True)]
        second = [*zip(*(theirs[name] for name in their_names), strict=True)]
        # Under one name, ids that partly differ are still ids, and will be refused as such.
        least = max(len(first), len(second)) * (0.8 if our_names == their_names else 1)
        if not (are_distinct(first) and are_distinct(second) and len({*first} & {*second}) >= least):
            continue
        sides = [*zip(tables, (our_names, their_names), strict=True)]
        modelled = [name for table, names in sides for name in names if name in (table.columns or ())]
        # Patients and their visits nearly fill a grid. Ages and heights tell rows apart by chance.
        is_grid = math.prod(len({*ours[name]}) for name in our_names) <= 4 * len(first)
        if first == second and not (modelled and is_grid):
            continue
        if modelled:
            warn(
                f"Both tables have the same rows in {some_of(map(repr, dict.fromkeys(modelled)))}, so those values "
                "were read as ids and are not modelled. --id-column confirms it. If they are measurements, --set "
                "tables.pair_by=position"
            )
        return [table.with_ids_from(names) if any(names) else table for table, names in sides]
    return tables


def _possible_ids(table: NumericTable, trained: bool) -> dict[str, list[Hashable]]:
    own = {name: id_keys(texts) for name, texts in table.id_columns.items() if table.has_ids}
    needed = (table.columns or []) if trained or table.values.shape[1] == 1 else []
    free = (name for name in table.candidates if name not in needed and not _RANKING.search(name))
    return own | {name: id_keys(table.candidates[name]) for name in free}


def _choices(
    ours: dict[str, list[Hashable]], theirs: dict[str, list[Hashable]]
) -> Iterator[tuple[tuple[str, ...], ...]]:
    """Any one column of each table, and then two or three that have the same names in both."""
    singles = ([(name,) for name, keys in each.items() if are_distinct(keys)] for each in (ours, theirs))
    yield from product(*singles)
    spelled = {name_key(name): name for name in theirs}
    counts = {name: len({*keys}) for name, keys in ours.items() if name_key(name) in spelled}
    repeating = [name for name, count in counts.items() if 1 < count < len(ours[name])][:6]
    for names in (*combinations(repeating, 2), *combinations(repeating, 3)):
        if math.prod(counts[name] for name in names) >= len(ours[names[0]]):
            yield names, tuple(spelled[name_key(name)] for name in names)


def _check_pairing_by_position(
    source: NumericTable, target: NumericTable, settings: TableSettings, trained: bool
) -> None:
    _refuse_shuffled_columns(source, target)
    if source.gaps and target.gaps and source.gaps != target.gaps:
        raise BibridgeError(
            f"{source.name} and {target.name} have empty rows in different places, and no ids to pair the others by. "
            "Fill those rows, or remove them and their partners."
        )
    for table in (source, target):
        if settings.id_column and table.columns and not table.has_ids:
            raise BibridgeError(
                f"{table.name} has no column {settings.id_column!r}. If its ids have another name, give "
                f"--id-column both names, with a comma between them. {_BY_POSITION}"
            )
        if not (trained or settings.id_column):
            _check_unshared_ids(table)


def _check_unshared_ids(table: NumericTable) -> None:
    """Without the other table's word, whole numbers may be ids or a measurement."""
    name, ids = next(iter(table.id_columns), ""), table.ids or []
    if is_id_name(name) and not are_distinct(ids) and all(map(is_number, ids)):
        raise BibridgeError(
            f"{table.name}: column {name!r} is named like ids, but its values repeat, and the other table lacks it. "
            f"To model it, rename it. To leave it out, give --id-column {name!r} --set tables.pair_by=position"
        )
    name, *others = table.columns or [""]
    if table.has_ids or len(table) < _LEAST_ROWS or not others or name not in table.candidates:
        return
    first = np.asarray(table.values)[:, 0]
    if np.ptp(first) < 2 * len(first) and are_distinct(first):
        said = f"{table.name}: column {name!r} looks like ids, which the other table lacks"
        if (np.diff(first) < 0).any() and (np.diff(first) > 0).any():
            raise BibridgeError(f"{said}, and they are not in order. Add them to both tables. {_BY_POSITION}")
        warn(f"{said}, so it is modelled. If it holds ids, add it to both tables, or remove it.")


def _refuse_shuffled_columns(source: NumericTable, target: NumericTable) -> None:
    """The same values in another order show that the rows are in another order too."""
    if not (isinstance(source.values, np.ndarray) and isinstance(target.values, np.ndarray)):
        return
    ours, theirs = (
        {**dict(zip(table.columns or (), table.values.T, strict=False)), **table.candidates}
        for table in (source, target)
    )
    spelled = {name_key(name): name for name in theirs}
    for name in (name for name in ours if name_key(name) in spelled):
        first, second = id_keys(ours[name]), id_keys(theirs[spelled[name_key(name)]])
        least = 3 if isinstance(first[0], str) or is_id_name(name) else _LEAST_ROWS
        if first != second and (counts := Counter(first)) == Counter(second) and len(counts) >= least:
            raise BibridgeError(
                f"Both tables have the same values in column {name!r}, but in another order. Give --id-column the "
                f"columns that together name a row, with commas between them. {_BY_POSITION}"
            )


def _unpaired(source: NumericTable, target: NumericTable) -> str:
    if not (source.ids and target.ids):
        return ""
    keys, sentences = _keys(source, target), []
    for table, own, others in zip((source, target), keys, map(set, keys[::-1]), strict=True):
        if alone := {text for text, key in zip(table.ids or [], own, strict=True) if key not in others}:
            sentences.append(f"Only {table.name} has the ids {some_of(sorted(alone))}. ")
    return "".join(sentences)

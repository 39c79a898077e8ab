"""Finding the two tables in what the user gave, and lining up their rows."""

from collections import Counter
from typing import Any

import numpy as np

from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.numeric_table import NumericTable
from bibridge.modalities.table.reading import open_numbers, pick, slots_of
from bibridge.modalities.table.settings import TableSettings
from bibridge.modalities.table.sheet import is_numbering
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of

_BY_POSITION = "If row n of one belongs with row n of the other, --set tables.pair_by=position"


def read_sides(data: Any, settings: TableSettings) -> tuple[NumericTable, NumericTable]:
    slots = (settings.source, settings.target)
    if data is None or isinstance(data, tuple | list):
        source, target = _two_tables(data, settings)
        source_slot, target_slot = (None, None) if data is None else slots
        return pick(*source, source_slot, "--source"), pick(*target, target_slot, "--target")
    content, name = open_numbers(data, "the data")
    if not all(slots):
        known = f" It has: {some_of(found, limit=40)}." if (found := slots_of(content)) else ""
        raise BibridgeError(f"Name the two sides of {name} with --source and --target.{known}")
    first, second = pick(content, name, slots[0], "--source"), pick(content, name, slots[1], "--target")
    if slots_of(content) is None and (shared := set(first.columns or ()) & set(second.columns or ())):
        raise BibridgeError(
            f"--source and --target both pick the columns {some_of(sorted(shared))} of {name}. "
            "Give longer prefixes, or lists of names with commas between them."
        )
    return first, second


def read_sides_again(
    data: Any, settings: TableSettings, codecs: list[TableCodec]
) -> tuple[NumericTable, NumericTable]:
    """The slots and columns that a model was trained on."""
    apart = data is None or isinstance(data, tuple | list)
    source, target = _two_tables(data, settings) if apart else [open_numbers(data, "the data")] * 2
    return codecs[0].read(*source), codecs[1].read(*target)


def _two_tables(data: Any, settings: TableSettings) -> list[tuple[Any, str]]:
    sides = [settings.source, settings.target] if data is None else data
    if len(sides) != 2 or any(side is None for side in sides):
        raise BibridgeError("Give two tables: files as --source and --target, or a pair (source, target).")
    return [open_numbers(sides[0], "the source"), open_numbers(sides[1], "the target")]


def line_up(source: NumericTable, target: NumericTable, settings: TableSettings) -> NumericTable:
    """The target, with its rows in the order of the source's."""
    if len(source) != len(target):
        unpaired = _unpaired(source, target) if source.ids and target.ids else ""
        raise BibridgeError(
            f"Every row needs a partner, but {source.name} has {len(source):,} rows and {target.name} has "
            f"{len(target):,}. {unpaired}Give both the same rows."
        )
    if settings.pair_by == "position" or not (source.ids and target.ids) or source.ids == target.ids:
        return target
    numbered = [is_numbering(source.ids), is_numbering(target.ids)]
    if all(numbered) or (any(numbered) and set(source.ids).isdisjoint(target.ids)):
        return target  # Row numbers say nothing against names, nor against numbers that start at 1.
    if set(source.ids) != set(target.ids):
        raise BibridgeError(
            f"The ids of the rows disagree. {_unpaired(source, target)}Give both the same ids. {_BY_POSITION}"
        )
    if repeats := [text for text, count in Counter(target.ids).items() if count > 1]:
        raise BibridgeError(
            f"The rows of {target.name} are in another order than the source's, and ids repeat "
            f"({some_of(repeats)}). Make the ids unique. {_BY_POSITION}"
        )
    say("The two tables list their rows in different orders, so the rows are paired by id.")
    places = {text: place for place, text in enumerate(target.ids)}
    return target.take(np.array([places[text] for text in source.ids]))


def _unpaired(source: NumericTable, target: NumericTable) -> str:
    sides = [
        (one, set(one.ids or ()) - set(other.ids or ()))
        for one, other in ((source, target), (target, source))
    ]
    return "".join(f"Only {table.name} has the ids {some_of(sorted(ids))}. " for table, ids in sides if ids)

"""Finding the two tables in what the user gave."""

from dataclasses import replace
from typing import Any

from bibridge.data.anndata_files import is_multimodal, with_common_cells
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.numeric_table import NumericTable
from bibridge.modalities.table.reading import open_numbers, pick, slots_of
from bibridge.modalities.table.settings import Reading, TableSettings
from bibridge.runtime.errors import BibridgeError, some_of


def are_apart(data: Any) -> bool:
    """Whether the two sides were given one by one, rather than as slots of one file."""
    return data is None or isinstance(data, tuple | list)


def read_sides(data: Any, settings: TableSettings) -> tuple[NumericTable, NumericTable]:
    slots, reading = (settings.source, settings.target), settings.reading
    if are_apart(data):
        source, target = _two_tables(data, settings, reading)
        slots = (None, None) if data is None else slots
        return pick(*source, slots[0], "--source", reading), pick(*target, slots[1], "--target", reading)
    named = [[name.strip() for slot in slots for name in (slot or "").split(",")]] if all(slots) else []
    content, name = open_numbers(data, "the data", replace(reading, known_columns=named))
    if not all(slots):
        known = f" It has: {some_of(found, limit=40)}." if (found := slots_of(content)) else ""
        raise BibridgeError(f"Name the two sides of {name} with --source and --target.{known}")
    if is_multimodal(content):
        content = with_common_cells(content, slots)
    first = pick(content, name, slots[0], "--source", reading)
    second = pick(content, name, slots[1], "--target", reading)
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
    reading = replace(settings.reading, known_columns=[codec.columns for codec in codecs if codec.columns])
    if are_apart(data):
        source, target = _two_tables(data, settings, reading)
    else:
        source = target = open_numbers(data, "the data", reading)
    return codecs[0].read(*source, reading), codecs[1].read(*target, reading)


def _two_tables(data: Any, settings: TableSettings, reading: Reading) -> list[tuple[Any, str]]:
    sides = [settings.source, settings.target] if data is None else data
    if len(sides) != 2 or any(side is None for side in sides):
        raise BibridgeError("Give two tables: files as --source and --target, or a pair (source, target).")
    return [open_numbers(sides[0], "the source", reading), open_numbers(sides[1], "the target", reading)]

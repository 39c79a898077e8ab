"""What one row of a data set in Python holds, whatever its shape."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from bibridge.data.sources import Skip, Split
from bibridge.layouts import skips
from bibridge.layouts.class_folders import class_name
from bibridge.layouts.columns import Columns, choose_columns, named_columns
from bibridge.layouts.entries import checked
from bibridge.layouts.fingerprints import content_key
from bibridge.layouts.locate import is_link
from bibridge.layouts.sides import Entry, Sides, is_path, unwrapped

_LABEL_COLUMNS = ("label", "labels", "class", "target", "category")


class RowOfSplit(dict):
    """The fields of a row in a DatasetDict, which is named by its place in its own split."""

    def __init__(self, fields: Mapping[Any, Any], split: str, index: int) -> None:
        super().__init__(fields, split=split)
        self.item = f"{split} row {index}"


@dataclass(frozen=True)
class RowReader:
    """It pickles, so that the workers of a live run can read rows as the first reading did."""

    sides: Sides
    columns: Columns
    split: Split | None
    classes: Sequence[str] | None = None
    """Where the inline side is class numbers: the names that the data set gives them, if any."""

    @classmethod
    def of(cls, data: Any, some: Sequence[Any], sides: Sides, name: str, split: Split | None) -> Self:
        rows = [fields for row in some if (fields := fields_of(row, sides)) is not None]
        if some and not rows:  # Each is then skipped for what it is.
            return cls(sides, Columns.of_fields(sides), split)
        sides = with_label_column(sides, tuple(rows[0]) if rows else ())
        reader = cls(sides, choose_columns(rows, sides, name), split)
        cells = [reader.columns.cells(row, sides) for row in rows]
        for side, modality in enumerate(sides.in_files):
            modality.notice(row[side] for row in cells)
        if not sides.inline:
            return reader
        sides.decoder.choose_from([text for row in cells for text in row[1] if isinstance(text, bytes)].copy)
        if _class_number(cells[0][1]) is None:
            return reader
        return replace(reader, classes=_class_names(data, reader.columns.names[1]))

    def cells(self, row: Any) -> tuple[Any, Any, Any] | None:
        """The two sides and the split. None for what is no pair."""
        if (fields := fields_of(row, self.sides)) is None:
            return None
        first, second, split = self.columns.cells(fields, self.sides)
        if self.classes is not None and (number := _class_number(second)) is not None:
            name = self.classes[number] if 0 <= number < len(self.classes) else str(number)
            second = None if number < 0 else class_name(name)  # A negative class marks a row without a label.
        return first, second, split

    def entries(self, row: Any, index: int) -> list[Entry | Skip]:
        item, sides = row.item if isinstance(row, RowOfSplit) else f"row {index}", self.sides
        if (cells := self.cells(row)) is None:
            return [Skip(item, skips.MALFORMED_ROW, f"expected a pair, not {type(row).__name__}")]
        first, second, named = cells
        for modality, cell in zip(sides.in_files, cells, strict=False):
            modality.notice([cell])
        if not sides.inline:
            contents = self.content(first, 0), self.content(second, 1)
            return checked(sides, item, [*contents, named], self.split, index)
        item += f" ({skips.printable(Path(first).name)})" if is_path(first) else ""
        content = identity = self.content(first, 0)
        if not isinstance(content, Path | Skip):
            identity = content_key(content) if isinstance(content, bytes) else sides.files.identity(content)
        content = identity if isinstance(identity, Path | Skip) else content
        return checked(sides, item, [content, second, named], self.split, identity)

    def content(self, cell: Any, side: int) -> Any:
        cell = unwrapped(cell)
        if cell is None:
            return Skip("", self.sides.lacking(side))
        if not is_path(cell):
            return bytes(cell) if isinstance(cell, bytearray | memoryview) else cell
        if is_link(str(cell)):
            return Skip("", skips.LINK.format(self.sides.files.noun), str(cell))
        path = os.path.abspath(Path(self.sides.root or "", cell))  # noqa: PTH100
        is_there = os.path.isfile(path)  # noqa: PTH113 - pathlib raises on a name that is too long
        return Path(path) if is_there else Skip("", skips.MISSING_FILE, skips.printable(str(cell)))


def fields_of(row: Any, sides: Sides) -> Mapping[Any, Any] | None:
    if isinstance(row, Mapping):
        return row
    first = sides.first.key
    for second in (sides.second.key, sides.second.column or sides.second.modality.noun):
        if hasattr(row, first) and hasattr(row, second):
            return sides.fields(getattr(row, first), getattr(row, second), getattr(row, "split", None))
    if not isinstance(row, tuple | list) or len(row) < 2:
        return None
    # A third item is a split only where it is a word, and not a class or an index.
    split = row[2] if len(row) > 2 and isinstance(row[2], str) else None
    if not sides.inline:
        return {sides.first.name: row[0], sides.second.name: row[1], "split": split}
    is_file = not isinstance(row[1], str | bytes) and (is_path(row[1]) or sides.files.holds(row[1]))
    is_swapped = isinstance(row[0], str) and is_file
    return sides.fields(row[is_swapped], row[not is_swapped], split)


def with_label_column(sides: Sides, names: tuple[str, ...]) -> Sides:
    """Labels stand in where there is no inline side."""
    if not sides.inline or sides.second.column or named_columns(names, sides).second:
        return sides
    label = next((name for name in _LABEL_COLUMNS if name in names), None)
    return replace(sides, second=replace(sides.second, column=label))


def _class_number(value: Any) -> int | None:
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if hasattr(value, "item") and tuple(getattr(value, "shape", (0,))) in ((), (1,)):
        value = value.item()
    return int(value) if isinstance(value, Integral) else None


def _class_names(data: Any, column: str) -> list[str]:
    """torchvision keeps them in `classes`, and Hugging Face in the column's feature. A subset wraps its whole."""
    features = getattr(data, "features", None)
    feature = features.get(column) if isinstance(features, Mapping) else None
    names = getattr(feature, "names", getattr(data, "classes", None))
    if names is None and hasattr(data, "dataset"):
        return _class_names(data.dataset, column)
    return list(map(str, names)) if isinstance(names, Collection) else []

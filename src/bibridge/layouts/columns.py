"""Which fields of a row are the two sides and the split: by the user's word, their usual names or their content."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from bibridge.layouts.locate import is_link
from bibridge.layouts.sides import FileModality, Sides, is_path, unwrapped
from bibridge.runtime.errors import BibridgeError, did_you_mean, some_of, warn

ROWS_TO_TELL = 8
_LINK_NAMES = ("url", "image_url", "link")
_SPLIT_NAMES = ("split", "partition")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
# JSON and Python put commas between the items of a list, and NumPy puts none.
_LIST = re.compile(rf"\[\s*+(?:(?:{_STRING.pattern}|None|null|nan)[\s,]*+)*+\]")

Fields = Mapping[Any, Any]


class Columns(NamedTuple):
    first: str | None
    second: tuple[str, ...]
    """Several where they are numbered, as in caption_0, caption_1."""
    split: str | None
    tentative: bool = False
    """Whether the second is a last resort, which anything else in the same folder overrules."""

    @property
    def complete(self) -> bool:
        return self.first is not None and bool(self.second)

    @classmethod
    def of_fields(cls, sides: Sides) -> "Columns":
        """Those of rows that `Sides.fields` makes."""
        return cls(sides.first.key, (sides.second.key,), "split")

    @property
    def names(self) -> tuple[str, str]:
        return str(self.first), str(self.second[0])

    def cells(self, row: Fields, sides: Sides) -> tuple[Any, Any, Any]:
        """The two sides and the split. A row of JSON or Python may have other keys than its fellows."""
        own = named_columns(tuple(row), sides)
        first = row.get(self.first if self.first in row else own.first)
        names = own.second or self.second
        if not sides.inline:
            return first, row.get(names[0]), row.get(own.split)
        cells = [_as_list(row.get(name)) for name in names]
        if len(cells) > 1:  # Not every row fills all the numbered columns.
            cells = [cell for cell in cells if not (cell is None or (isinstance(cell, str) and not cell))]
        return first, cells, row.get(own.split)


@lru_cache(maxsize=256)
def named_columns(names: tuple[str, ...], sides: Sides) -> Columns:
    """As far as their names tell. Usual names cannot tell two sides of one modality apart."""
    inline, split = sides.inline, _pick(names, _SPLIT_NAMES)
    first, second = (
        _pick(names, [side.column] if side.column else side.modality.columns if inline else ())
        for side in sides.both
    )
    seconds: tuple[str, ...] = (second,) if second else ()
    if not inline or sides.second.column:
        return Columns(first, seconds, split)
    stems = [_plain(second)] if second else inline.numbered_columns
    numbered = re.compile(rf"(?:{'|'.join(stems)})\d+")
    if seconds := seconds + tuple(name for name in names if numbered.fullmatch(_plain(name))):
        return Columns(first, seconds, split)
    last_resort = _pick(names, inline.tentative_columns)
    return Columns(first, (last_resort,) if last_resort else (), split, bool(last_resort))


def choose_columns(rows: Sequence[Fields], sides: Sides, where: str) -> Columns:
    """From the first `rows`. Raises unless both sides are found."""
    if not rows:
        raise BibridgeError(f"No pairs in {where}: it has no rows.")
    names = tuple(dict.fromkeys(name for row in rows for name in row if name != ""))
    columns = named_columns(names, sides)
    for side, found in zip(sides.both, columns[:2], strict=True):
        if side.column and not found:
            nearest = did_you_mean(side.column, map(str, names))
            raise BibridgeError(f"{where} has no column {side.column!r}. {nearest}")
    shown = f"Its columns are: {some_of((str(name)[:40] for name in names), 30)}."
    if not (inline := sides.inline):
        first, second = named = columns.first, next(iter(columns.second), None)
        left = [name for name in file_columns(rows, sides.files, 2) if name not in named]
        if None in named and len(left) != named.count(None):
            flags = " and ".join(side.flag for side in sides.both)
            raise BibridgeError(f"Name two columns of {sides.files.noun}s in {where} with {flags}. {shown}")
        first, second = first or left.pop(0), second or left.pop(0)
        if first == second:
            raise BibridgeError(f"Both sides are the column {first!r}. Name two.")
        return columns._replace(first=first, second=(second,))

    if not sides.first.column:  # Bytes are preferred to names, which may only label them.
        held = tuple(name for name in file_columns(rows, sides.files, 1) if name not in columns.second)
        only = held[0] if len(held) == 1 else None
        columns = columns._replace(first=_pick(held, sides.files.columns) or columns.first or only)
    if not columns.first and _pick(names, _LINK_NAMES):
        raise BibridgeError(
            f"{where} holds links to {sides.files.noun}s, and links are never fetched. Download them first, "
            "as img2dataset does, and name the folder that it writes."
        )
    for side, found in zip(sides.both, columns[:2], strict=True):
        if not found:
            usual = side.modality.columns[0]
            raise BibridgeError(
                f"{where} has no {side.name} column. {shown} Call it {usual}, or name it with {side.flag}."
            )
    rivals = [name for name in rows[0] if _plain(name) in inline.rival_columns]
    if len(rivals) > 1 and not sides.second.column:
        chosen = f"Reading {columns.second[0]}; {sides.second.flag} picks another."
        warn(f"{where} has the columns {some_of(rivals)}. {chosen}")
    return columns


def file_columns(rows: Sequence[Fields], modality: FileModality, needed: int) -> list[str]:
    """Those that hold its items or, if there are fewer than `needed`, that hold or name them."""

    def names_file(cell: Any) -> bool:
        return is_path(cell) and modality.is_file(str(cell)) and not is_link(str(cell))

    names = dict.fromkeys(name for row in rows for name in row)
    cells = {name: [unwrapped(row.get(name)) for row in rows[:ROWS_TO_TELL]] for name in names}
    held = [name for name in names if any(map(modality.holds, cells[name]))]
    if len(held) >= needed:
        return held
    return [name for name in names if name in held or any(map(names_file, cells[name]))]


def _as_list(cell: Any) -> Any:
    """The items of a list that was saved as text in one cell. Any other cell stays as it is."""
    if isinstance(cell, str) and _LIST.fullmatch(cell.strip()):
        with suppress(ValueError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(string) for string in _STRING.findall(cell)]
    return cell


def _pick(names: tuple[str, ...], wanted: Iterable[str]) -> str | None:
    by_plain_name = {_plain(name): name for name in reversed(names) if _plain(name)}
    for want in wanted:
        if found := want if want in names else by_plain_name.get(_plain(want)):
            return found
    return None


@lru_cache(maxsize=4096)
def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", str(name)[:200])).casefold()

"""From the rows of tables and shards to a source of pairs. Nothing here knows one layout from another."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from bibridge.data.sources import PairSource, Part, Skip, Split
from bibridge.data.split_names import most_held_out, split_of_data_file, split_of_folders
from bibridge.layouts.columns import ROWS_TO_TELL, Columns, choose_columns
from bibridge.layouts.entries import checked, in_parts, merged
from bibridge.layouts.fingerprints import content_key, fingerprint
from bibridge.layouts.layout import Layout, Row
from bibridge.layouts.locate import Locator
from bibridge.layouts.sides import Entry, Sides, unwrapped
from bibridge.layouts.skips import printable

MERGED_ENTRIES, MERGED_BYTES = 10_000, 64 << 20
_ROWS_THAT_SHOW_THE_COLUMNS = 1000
_CONTENTS, _NAMES = (bytes, Skip), (str, int)


class _Cells(NamedTuple):
    """What is needed of a row."""

    place: str
    files: tuple[str | bytes | Skip, ...]
    """Of each side in files: its name, its bytes, or why it has neither."""
    labels: tuple[str, ...]
    """The names of those files, also where their bytes come with them."""
    others: tuple[Any, ...]
    """The inline side if there is one, and the cell of the split."""
    split: Split | None


class DataFile:
    """A table or a shard, whose columns have been chosen."""

    def __init__(self, layout: Layout, path: Path, root: Path, columns: Columns) -> None:
        self.layout, self.sides, self.path, self.root, self.columns = (
            layout,
            layout.sides,
            path,
            root,
            columns,
        )
        self.name = printable(path.relative_to(root).as_posix())
        self._held: list[_Cells | Skip] | None = None

    @classmethod
    def table(cls, layout_type: type[Layout], path: Path, root: Path, sides: Sides) -> Self:
        """It is read once, and kept in memory."""
        layout = layout_type([path], sides)
        rows = iter(layout.rows(path))
        first = list(islice(rows, _ROWS_THAT_SHOW_THE_COLUMNS))
        columns = choose_columns([row.fields for row in first if isinstance(row, Row)], sides, str(path))
        table = cls(layout, path, root, columns)
        table._held = list(map(table._cells, chain(first, rows)))
        return table

    @cached_property
    def found(self) -> dict[str, str | Skip]:
        """The path that each name in it means, or why there is none."""
        names = (file for row in self._rows() if isinstance(row, _Cells) for file in row.files)
        root, split = self.sides.root, split_of_data_file(self.name)
        locator = Locator(self.sides.files, root or self.path.parent, split, look_around=not root)
        return locator.find_all(name for name in names if isinstance(name, str))

    def entries(self) -> Iterator[Entry | Skip]:
        sides, own_split = self.sides, split_of_data_file(self.name)
        top = os.path.abspath(sides.root or self.root).rstrip(os.sep) + os.sep  # noqa: PTH100
        for row in self._rows():
            if isinstance(row, Skip):
                yield row
                continue
            contents, inside, split = [], [], most_held_out((own_split, row.split))
            for file in row.files:
                contents.append(content := self.found[file] if isinstance(file, str) else file)
                if isinstance(content, str) and content.startswith(top):
                    inside.append(content[len(top) :].replace(os.sep, "/"))
                    split = most_held_out((split, split_of_folders(inside[-1])))
            cells: tuple[Any, ...] = (*contents, *row.others)
            if sides.inline and row.labels and not isinstance(contents[0], bytes):
                item = printable((inside or row.labels)[0])
                yield from checked(sides, item, cells, split, contents[0], row.place)
            else:
                item = row.place + (f" ({', '.join(row.labels)})" if row.labels else "")
                merges = sides.inline and self.layout.merges and isinstance(contents[0], bytes)
                identity = (*row.labels, content_key(cells[0])) if merges else None
                yield from checked(sides, item, cells, split, identity)

    def _rows(self) -> Iterable[_Cells | Skip]:
        return map(self._cells, self.layout.rows(self.path)) if self._held is None else self._held

    def _cells(self, row: Row | Skip) -> _Cells | Skip:
        where = row.item if isinstance(row, Skip) else row.where
        place = printable(f"{self.name}{self.layout.separator}{where}") if where else self.name
        if isinstance(row, Skip):
            return replace(row, item=place)
        cells, files, labels = self.columns.cells(row.fields, self.sides), [], []
        for side, cell in enumerate(cells[: len(self.sides.in_files)]):
            content = unwrapped(cell)
            if label := _name(cell.get("path") if isinstance(cell, dict) else cell):
                labels.append(label)
            is_given = isinstance(content, _CONTENTS) and content
            files.append(content if is_given else label or Skip("", self.sides.lacking(side)))
        return _Cells(place, tuple(files), tuple(labels), cells[len(files) :], row.split)


def open_tables(name: str, tables: Sequence[DataFile], files: Iterable[str] = ()) -> PairSource:
    """`files` are the names below the tables' root that should each have a row."""
    sides, names = tables[0].sides, tables[0].columns.names
    rows = [thing for table in tables for thing in table.entries()]
    things = list(merged(rows))
    if sides.inline:
        listed = {row.item for row in rows if isinstance(row, Entry)}
        unlisted = (item for item in map(printable, files) if item not in listed)
        things += [Skip(item, f"{sides.lacking(1)} in the table") for item in unlisted]

    def digest() -> str:
        if not sides.inline:
            return fingerprint(names, _files_of(tables))
        entries = [thing for thing in things if isinstance(thing, Entry)]
        paths = [Path(entry.contents[0]) for entry in entries if isinstance(entry.contents[0], str)]
        return fingerprint(((entry.item, entry.inline, entry.split) for entry in entries), paths)

    formats = " and ".join(dict.fromkeys(table.layout.format for table in tables))
    return PairSource(name, formats, in_parts(things), digest, names)


def open_shards(name: str, root: Path, layout: Layout) -> PairSource:
    layout.sides.decoder.choose_from(layout.encoded_texts)
    columns = layout.shard_columns()
    shards, sides = [DataFile(layout, path, root, columns) for path in layout.paths], layout.sides

    def read(shard: DataFile) -> Iterator[Entry | Skip]:
        return merged(shard.entries(), MERGED_ENTRIES, MERGED_BYTES)

    def digest() -> str:
        if sides.inline:
            splits = [split_of_data_file(shard.name) for shard in shards]
            facts = [*layout.facts(), *splits, *filter(None, [sides.decoder.encoding])]
            return fingerprint(facts, layout.paths)
        first = [row for row in islice(shards[0].entries(), ROWS_TO_TELL) if isinstance(row, Entry)]
        names_files = any(isinstance(content, str) for row in first for content in row.contents)
        return fingerprint(columns.names, _files_of(shards) if names_files else layout.paths)

    parts = [Part(shard.name, partial(read, shard)) for shard in shards]
    return PairSource(name, layout.format, parts, digest, columns.names)


def _files_of(tables: Sequence[DataFile]) -> list[Path | None]:
    """Themselves, and then those that they name."""
    named = [Path(path) if isinstance(path, str) else None for each in tables for path in each.found.values()]
    return [*(table.path for table in tables), *named]


def _name(cell: Any) -> str:
    return str(cell).strip() if isinstance(cell, _NAMES) else ""

"""From the rows of tables and shards to a source of pairs. Nothing here knows one layout from another."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

from bibridge.data.sources import PairSource, Part, Skip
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


@dataclass
class DataFile:
    """A table or a shard, whose columns have been chosen."""

    layout: Layout
    path: Path
    root: Path
    columns: Columns | None
    held: list[Row | Skip] | None = None
    """The rows of a table, which is read once."""

    @classmethod
    def table(cls, layout_type: type[Layout], path: Path, root: Path, sides: Sides) -> Self:
        layout = layout_type([path], sides)
        rows = list(layout.rows(path))
        some = islice((row.fields for row in rows if isinstance(row, Row)), _ROWS_THAT_SHOW_THE_COLUMNS)
        return cls(layout, path, root, choose_columns(list(some), sides, str(path)), rows)

    @cached_property
    def name(self) -> str:
        return printable(self.path.relative_to(self.root).as_posix())

    @cached_property
    def found(self) -> dict[str, str | Skip]:
        """The path that each name in it means, or why there is none."""
        sides = self.layout.sides
        cells = (
            cell
            for row in self._rows()
            if isinstance(row, Row)
            for cell in self._cells(row)[: len(sides.in_files)]
        )
        folder = sides.root or self.path.parent
        locator = Locator(sides.files, folder, split_of_data_file(self.name), look_around=not sides.root)
        return locator.find_all(filter(None, map(_name_in, cells)))

    def entries(self) -> Iterator[Entry | Skip]:
        sides, own_split = self.layout.sides, split_of_data_file(self.name)
        prefix = os.path.abspath(sides.root or self.root).rstrip(os.sep) + os.sep  # noqa: PTH100
        for row in self._rows():
            if isinstance(row, Skip):
                yield replace(row, item=self._place(row.item))
                continue
            cells, where = list(self._cells(row)), self._place(row.where)
            given = cells[: len(sides.in_files)]
            contents = cells[: len(given)] = [self._content(cell, side) for side, cell in enumerate(given)]
            inside = [
                path[len(prefix) :].replace(os.sep, "/")
                for path in contents
                if isinstance(path, str) and path.startswith(prefix)
            ]
            split = most_held_out([own_split, row.split, *map(split_of_folders, inside)])
            labels = [label for cell in given if (label := _label(cell))]
            item, identity = where + (f" ({', '.join(labels)})" if labels else ""), None
            if sides.inline and isinstance(contents[0], bytes):
                identity = (*labels, content_key(contents[0])) if self.layout.merges else None
            elif sides.inline and labels:
                item, identity = printable((inside or labels)[0]), contents[0]
            yield from checked(sides, item, cells, split, identity, "" if item.startswith(where) else where)

    def _rows(self) -> Iterable[Row | Skip]:
        return self.layout.rows(self.path) if self.held is None else self.held

    def _cells(self, row: Row) -> tuple[Any, Any, Any]:
        assert self.columns is not None
        return self.columns.cells(row.fields, self.layout.sides)

    def _content(self, cell: Any, side: int) -> Any:
        if isinstance(content := unwrapped(cell), bytes | Skip) and content:
            return content
        return self.found[name] if (name := _name_in(cell)) else Skip("", self.layout.sides.lacking(side))

    def _place(self, where: str) -> str:
        return printable(f"{self.name}{self.layout.separator}{where}") if where else self.name


def open_tables(name: str, tables: Sequence[DataFile], files: Iterable[str] = ()) -> PairSource:
    """`files` are the names below the tables' root that should each have a row."""
    sides = tables[0].layout.sides
    rows = [thing for table in tables for thing in table.entries()]
    things = list(merged(rows))
    names, digest = _names(tables[0].columns), partial(_digest_of_entries, things)
    if sides.inline:
        listed, reason = (
            {row.item for row in rows if isinstance(row, Entry)},
            f"{sides.lacking(1)} in the table",
        )
        things += [Skip(item, reason) for item in map(printable, files) if item not in listed]
    else:
        digest = partial(fingerprint, names, _files_of(tables))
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
            return fingerprint(
                [*layout.facts(), *splits, *filter(None, [sides.decoder.encoding])], layout.paths
            )
        first = [row for row in islice(shards[0].entries(), ROWS_TO_TELL) if isinstance(row, Entry)]
        names_files = any(isinstance(content, str) for row in first for content in row.contents)
        return fingerprint(_names(columns), _files_of(shards) if names_files else layout.paths)

    return PairSource(
        name, layout.format, [Part(s.name, partial(read, s)) for s in shards], digest, _names(columns)
    )


def _digest_of_entries(things: Sequence[Entry | Skip]) -> str:
    entries = [thing for thing in things if isinstance(thing, Entry)]
    files = [Path(entry.contents[0]) for entry in entries if isinstance(entry.contents[0], str)]
    return fingerprint(((entry.item, entry.inline, entry.split) for entry in entries), files)


def _files_of(tables: Sequence[DataFile]) -> list[Path | None]:
    """Themselves, and then those that they name."""
    named = (path for table in tables for path in table.found.values())
    return [
        *(table.path for table in tables),
        *(Path(path) if isinstance(path, str) else None for path in named),
    ]


def _names(columns: Columns | None) -> tuple[str, str]:
    return (str(columns.first), str(columns.second[0])) if columns else ("", "")


def _name_in(cell: Any) -> str:
    content = unwrapped(cell)
    return str(content).strip() if isinstance(content, str | int) else ""


def _label(cell: Any) -> str:
    """The file's name, also where its bytes come with it."""
    return _name_in(cell.get("path") if isinstance(cell, dict) else cell)

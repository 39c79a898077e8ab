"""The one path from rows of any layout to entries: their splits, their skips, and the merging of their files."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bibridge.data.sources import Part, Skip, Split
from bibridge.data.split_names import UnknownSplit, most_held_out, parse_split
from bibridge.layouts import skips
from bibridge.layouts.sides import Entry, Sides

_PART_SIZE = 4096


def checked(
    sides: Sides,
    item: str,
    cells: Sequence[Any],
    default_split: Split | None,
    identity: Hashable = None,
    where: str = "",
) -> list[Entry | Skip]:
    """`cells` are the two sides and the split. The cell of a side in files holds its content already."""
    first, second, named = cells
    try:
        split, unknown = parse_split(named) or default_split, None
    except UnknownSplit as error:
        split, unknown = None, Skip(item, skips.UNKNOWN_SPLIT, str(error))
    if not sides.inline:
        # A pair without a file keeps its place, so that mending it moves no other pair's split.
        return [unknown or sides.entry(item, split, (first, second), (), sides, identity)]
    inline, lost = sides.inline.items(second, item, sides.decoder, where)
    if unknown:
        inline, lost = [], lost + [unknown] * len(inline)
    if isinstance(first, Skip):
        return [*lost, *[Skip(item, first.reason, first.detail or where)] * len(inline)]
    if not inline and identity is None:  # With an identity, it may yet hold its file out in `merged`.
        return [*lost]
    return [*lost, sides.entry(item, split, (first,), tuple(inline), sides, identity)]


def merged(
    things: Iterable[Entry | Skip], most_entries: float = float("inf"), most_bytes: float = float("inf")
) -> Iterator[Entry | Skip]:
    """One entry for each file, with its most held-out split. Beyond the limits, the oldest is let go."""
    waiting: OrderedDict[Hashable, list[Entry]] = OrderedDict()
    held = 0
    for thing in things:
        if isinstance(thing, Skip) or thing.identity is None or not thing.sides.inline:
            yield thing
        elif thing.identity in waiting:
            waiting[thing.identity].append(replace(thing, contents=()))
        else:
            while waiting and (len(waiting) >= most_entries or held > most_bytes):
                _, oldest = waiting.popitem(last=False)
                held -= _bytes(oldest[0])
                yield from _joined(oldest)
            waiting[thing.identity] = [thing]
            held += _bytes(thing)
    for rows in waiting.values():
        yield from _joined(rows)


def in_parts(things: Sequence[Any], read: Callable[[Sequence[Any]], Iterator[Any]] = iter) -> list[Part]:
    return [
        Part(f"part {number}", partial(read, things[start : start + _PART_SIZE]))
        for number, start in enumerate(range(0, len(things), _PART_SIZE), start=1)
    ]


def _joined(rows: list[Entry]) -> Iterator[Entry]:
    entry = rows[0]
    if len(rows) > 1:
        inline = tuple(each for row in rows for each in row.inline)
        entry = replace(entry, inline=inline, split=most_held_out(row.split for row in rows))
    if entry.inline:
        yield entry


def _bytes(entry: Entry) -> int:
    return len(entry.contents[0]) if isinstance(entry.contents[0], bytes) else 0

"""Rows of any origin, checked and then merged into one entry for each image."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from PIL import Image

from bibridge.data.decoding import Decoder
from bibridge.data.sources import Part, Skip, Split
from bibridge.data.split_names import UnknownSplit, most_held_out, parse_split
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.captions import clean_captions

PART_SIZE = 4096


@dataclass(slots=True)
class Record:
    item: str
    identity: Hashable
    """Equal for rows that hold the same image."""
    load: Callable[[], Image.Image]
    captions: list[str]
    split: Split | None
    held_bytes: int = 0


def check_row(
    item: str, captions: object, split: object, default_split: Split | None, decoder: Decoder, where: str = ""
) -> tuple[list[str], Split | None, list[Skip]]:
    """A row's usable captions, its split, and a skip for each caption that is lost."""
    usable, skips = clean_captions(captions, item, decoder, where)
    try:
        return usable, parse_split(split) or default_split, skips
    except UnknownSplit as error:
        return [], None, skips + [Skip(item, reasons.UNKNOWN_SPLIT, str(error))] * len(usable)


def merge(
    records: Iterable[Record | Skip], max_images: float = float("inf"), max_bytes: float = float("inf")
) -> Iterator[Entry | Skip]:
    """Join the records of each image. The limits bound memory: beyond them the oldest image is let go."""
    waiting: OrderedDict[Hashable, Record] = OrderedDict()
    held = 0
    for record in records:
        if isinstance(record, Skip):
            yield record
        elif earlier := waiting.get(record.identity):
            earlier.captions += record.captions
            earlier.split = most_held_out([earlier.split, record.split])
        else:
            while waiting and (len(waiting) >= max_images or held > max_bytes):
                _, oldest = waiting.popitem(last=False)
                held -= oldest.held_bytes
                yield from _finish(oldest)
            waiting[record.identity] = record
            held += record.held_bytes
    while waiting:
        yield from _finish(waiting.popitem(last=False)[1])


def in_parts(things: Sequence[Entry | Skip]) -> list[Part]:
    return [
        Part(f"part {number}", partial(iter, things[start : start + PART_SIZE]))
        for number, start in enumerate(range(0, len(things), PART_SIZE), start=1)
    ]


def printable(name: str) -> str:
    """File names that are not UTF-8 hold characters that cannot be printed or saved."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def _finish(record: Record) -> Iterator[Entry]:
    # A record without captions was reported already, and only took part to hold its image out.
    if record.captions:
        yield Entry(record.item, tuple(record.captions), record.split, record.load)

"""The Flickr8k and Flickr30k token files: `name.jpg#0`, a tab, a caption."""

import re
from itertools import islice
from pathlib import Path

from bibridge.data.delimited import numbered_lines, read_text
from bibridge.data.sources import Skip, Split
from bibridge.data.split_names import split_of_data_file
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.listings import ListedRow, Listing

_TOKEN_LINE = re.compile(r'"?([^\t]+?\.\w+)#\d+"?(?:[\t ,;](.*))?')
# The original quotes nothing, but a copy saved by a spreadsheet does.
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_SPLIT_LIST = re.compile(r".*(train|dev|test)Images\.txt", re.IGNORECASE)


def is_token_file(text: str) -> bool:
    lines = [stripped for _, line in islice(numbered_lines(text), 20) if (stripped := line.strip())]
    return 2 * sum(_TOKEN_LINE.fullmatch(line[:1000]) is not None for line in lines) > len(lines)


def read_token_file(path: Path, text: str) -> Listing:
    splits = _official_splits(path.parent)
    rows: list[ListedRow | Skip] = []
    for number, line in numbered_lines(text):
        if match := _TOKEN_LINE.fullmatch(line.strip()):
            rows.append(
                ListedRow(f"line {number}", match[1], _unquoted(match[2] or ""), splits.get(match[1]))
            )
        elif line.strip():
            rows.append(
                Skip(f"{path.name} line {number}", reasons.MALFORMED_ROW, "expected NAME#N and a caption")
            )
    return Listing(path, "Flickr token file", rows)


def _unquoted(caption: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(caption)) else caption


def _official_splits(folder: Path) -> dict[str, Split | None]:
    """From Flickr_8k.trainImages.txt and its two fellows. Held-out lists are read last, so they win."""
    lists = [
        (split_of_data_file(m[1]), path)
        for path in folder.iterdir()
        if (m := _SPLIT_LIST.fullmatch(path.name))
    ]
    return {
        name: split
        for wanted in ("train", "validation", "test")
        for split, path in lists
        if split == wanted and not path.name.startswith(".")
        for name in read_text(path).split()
    }

"""The Flickr8k and Flickr30k token files: `name.jpg#0`, a tab, a caption."""

import re
from pathlib import Path
from statistics import mode

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import Row, split_rows
from bibridge.data.sources import Skip, Split
from bibridge.data.split_names import split_of_data_file
from bibridge.runtime.errors import warn
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.csv_tables import has_further_columns
from bibridge.tasks.captions.readers.listings import ListedRow, Listing

_TOKEN = re.compile(r'"?([^\t]+?\.\w+)#\d+"?(?:([\t ,;])|$)')
_SPLIT_LIST = re.compile(r".*(train|dev|test)Images\.txt", re.IGNORECASE)


def token_separator(lines: list[str]) -> str | None:
    """What follows the names in a token file, or None for any other file."""
    tokens = [_TOKEN.match(line.strip()[:1000]) for line in lines[:20] if line.strip()]
    separators = [token[2] or "\t" for token in tokens if token]
    return mode(separators) if 2 * len(separators) > len(tokens) else None


def read_token_file(path: Path, lines: list[str], separator: str, decoder: Decoder) -> Listing:
    splits = _official_splits(path.parent, decoder)
    # The original quotes nothing, so its quotation marks need not come in pairs.
    rows = list(split_rows(lines, separator, str(path), one_line=True))
    tokens = [_TOKEN.match(row.text.strip()[:1000]) for row in rows]
    captioned = [row for row, token in zip(rows, tokens, strict=True) if token]
    further = separator != " " and has_further_columns(captioned, separator, 2)
    if further and any(any(row.cells[2:]) for row in captioned):
        warn(f"{path}: left out the columns after the captions.")

    def listed(row: Row, token: re.Match[str] | None) -> ListedRow | Skip:
        if not token:
            return Skip(
                f"{path.name} line {row.line}", reasons.MALFORMED_ROW, "expected NAME#N and a caption"
            )
        is_one_cell = token[2] == separator and (further or not any(row.cells[2:]))
        caption = row.cells[1:2] if is_one_cell else row.text.strip()[token.end() :]
        return ListedRow(f"line {row.line}", token[1], caption, splits.get(token[1]))

    return Listing(path, "Flickr token file", list(map(listed, rows, tokens)))


def _official_splits(folder: Path, decoder: Decoder) -> dict[str, Split | None]:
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
        for name in decoder.read(path).split()
    }

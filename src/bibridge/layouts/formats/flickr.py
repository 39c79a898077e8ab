"""The Flickr8k and Flickr30k token files: `name.jpg#0`, a tab, a caption."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mode

from bibridge.data.delimited import lines_of, split_rows
from bibridge.data.sources import SPLITS, Skip, Split
from bibridge.data.split_names import split_of_data_file
from bibridge.layouts import skips
from bibridge.layouts.formats.delimited import DelimitedText, has_further_columns
from bibridge.layouts.layout import Layout, Row, ascii_part
from bibridge.layouts.sides import Sides
from bibridge.runtime.errors import warn

_TOKEN = re.compile(r'"?([^\t]+?\.\w+)#\d+"?(?:([\t ,;])|$)')
_SPLIT_LIST = re.compile(r"(?!\.).*(train|dev|test)Images\.txt", re.IGNORECASE)


class TokenFile(Layout):
    format, suffixes, is_text, order = "Flickr token file", (*DelimitedText.suffixes, ".token"), True, 20

    @classmethod
    def recognises(cls, path: Path, start: bytes, sides: Sides) -> bool:
        return _separator(lines_of(ascii_part(start))) is not None

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        lines, splits = lines_of(self.sides.decoder.read(path)), self._official_splits(path.parent)
        separator = _separator(lines) or "\t"
        # The original quotes nothing, so its quotation marks need not come in pairs.
        rows = list(split_rows(lines, separator, str(path), one_line=True))
        tokens = [_TOKEN.match(row.text.strip()[:1000]) for row in rows]
        captioned = [row for row, token in zip(rows, tokens, strict=True) if token]
        further = separator != " " and has_further_columns(captioned, separator, 2)
        if further and any(any(row.cells[2:]) for row in captioned):
            warn(f"{path}: left out the columns after the captions.")
        for row, token in zip(rows, tokens, strict=True):
            if not token:
                yield Skip(f"line {row.line}", skips.MALFORMED_ROW, "expected NAME#N and a caption")
                continue
            is_one_cell = token[2] == separator and (further or not any(row.cells[2:]))
            caption = row.cells[1:2] if is_one_cell else [row.text.strip()[token.end() :]]
            yield Row(f"line {row.line}", self.sides.fields(token[1], caption, splits.get(token[1])))

    def _official_splits(self, folder: Path) -> dict[str, Split]:
        """From Flickr_8k.trainImages.txt and its two fellows. Held-out lists are read last, so they win."""
        lists = {path: found[1] for path in folder.iterdir() if (found := _SPLIT_LIST.fullmatch(path.name))}
        return {
            name: split
            for split in SPLITS
            for path, word in lists.items()
            if split_of_data_file(word) == split
            for name in self.sides.decoder.read(path).split()
        }


def _separator(lines: list[str]) -> str | None:
    """What follows the names in a token file, or None for any other file."""
    tokens = [_TOKEN.match(line.strip()[:1000]) for line in lines[:20] if line.strip()]
    separators = [token[2] or "\t" for token in tokens if token]
    return mode(separators) if 2 * len(separators) > len(tokens) else None

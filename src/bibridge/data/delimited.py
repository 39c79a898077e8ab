"""Delimited text as people and spreadsheets save it. Cells stay text, and rows keep their line numbers."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from bibridge.runtime.errors import BibridgeError

# In order of preference: a comma is the likeliest to be part of a cell.
SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 60
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_NON_LATIN_WORD = re.compile(rb"[\x80-\xff]{4}|\A\xff\xfe|\A\xfe\xff")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    """Where the row starts, counting from 1."""
    cells: list[str]
    """Without the spaces around them."""
    text: str
    """The row as it was written."""


@dataclass(frozen=True)
class Table:
    separator: str
    header: Row
    """The first row below any title. In a table without column names, this is data."""
    text: str = field(repr=False)

    def rows(self, *, with_header: bool = False) -> Iterator[Row]:
        """The rows below the header, without empty ones and repeats of the header."""
        for row in _split_rows(self.text, self.separator):
            if row.line >= self.header.line and (with_header or row.cells != self.header.cells):
                yield row


def read_table(path: Path, is_header: Callable[[list[str]], bool] | None = None) -> Table:
    return parse_table(read_text(path), str(path), is_header)


def parse_table(text: str, name: str, is_header: Callable[[list[str]], bool] | None = None) -> Table:
    """Find the separator and the header.

    The header is the first row that `is_header` accepts, or else the first that is as full as most are.
    """
    separators = SEPARATORS
    if hint := _EXCEL_HINT.match(text):
        separators, text = hint[1], "\n" + text[hint.end() :]
    candidates = []
    for separator in separators:
        if sample := list(islice(_split_rows(text, separator), _SAMPLE_ROWS)):
            named = next((row for row in sample if is_header and is_header(row.cells)), None)
            widths = Counter(len(row.cells) for row in sample)
            width = max(widths, key=lambda width: (width > 1, widths[width], width))
            full = [row for row in sample if len(row.cells) >= width]
            # Spreadsheets pad a title with separators, so its width alone does not give it away.
            header = named or next((row for row in full if sum(map(bool, row.cells)) > 1), full[0])
            score = (named is not None, widths[width] / len(sample) if width > 1 else 0)
            candidates.append((score, Table(separator, header, text)))
    if not candidates:
        raise BibridgeError(f"{name} is empty. It should have a row of column names, then the data.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def read_text(path: Path) -> str:
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise BibridgeError(f"Cannot read {path}: {error.strerror}.") from error
    if text is None:
        raise BibridgeError(f"{path} is not text in any known encoding. Save it as UTF-8.")
    return text


def decode_text(content: bytes) -> str | None:
    """Text in whatever encoding, without its byte-order mark. None if the bytes are not text."""
    if b"\0" not in content:  # UTF-16 without a mark would pass for UTF-8.
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig")
        # A few scattered accents fit many code pages, and the detector often picks a wrong one.
        if not _NON_LATIN_WORD.search(content):
            with suppress(UnicodeDecodeError):
                return content.decode("cp1252")
    best = charset_normalizer.from_bytes(content).best()
    return None if best is None else str(best).lstrip("\ufeff")


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines with their ends. Unlike `str.splitlines`, only CR and LF end a line."""
    return enumerate((match[0] for match in _LINE.finditer(text)), start=1)


def _split_rows(text: str, separator: str) -> Iterator[Row]:
    lines = numbered_lines(text)
    taken: list[tuple[int, str]] = []
    put_back: deque[tuple[int, str]] = deque()

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, None):
            taken.append(line)
            yield line[1]

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=separator, skipinitialspace=separator != " ", strict=True)

    reader = new_reader()
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # A stray quotation mark must not swallow the rows after it: read its line alone and go on.
            put_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells, reader = _split_loosely(taken[0][1], separator), new_reader()
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield Row(taken[0][0], cells, "".join(line for _, line in taken).rstrip("\r\n"))
        taken.clear()


def _split_loosely(line: str, separator: str) -> list[str]:
    """Quotation marks count only where they enclose a whole cell."""
    mark = re.escape(separator)
    cells = re.findall(rf'(?: *"((?:[^"]|"")*+)" *|([^{mark}]*)){mark}', line.rstrip("\r\n") + separator)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]

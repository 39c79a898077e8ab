"""The one reader and the one writer of delimited text. Cells stay text, and rows keep their line numbers."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, NamedTuple, Self

from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import Limit, require_within

# In order of preference: a comma is the likeliest to be part of a cell.
SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 60
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_CODE_FENCE = re.compile(r"```\w*")
# Apostrophes that were there before the guard get one more, so that taking one away is always right.
_FORMULA = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?(e[+-]?\d+)?", re.IGNORECASE)

IsHeader = Callable[[list[str]], bool]


class StoredNumber(str):
    """A cell that was stored as a number, so that its point is a decimal one whatever text stands around it."""

    __slots__ = ()


class Row(NamedTuple):
    line: int
    """Where the row starts, counting from 1."""
    cells: list[str]
    """Without the spaces around them."""
    text: str
    """The row as it was written."""


@dataclass(frozen=True)
class Table:
    name: str
    separator: str
    """Empty for a worksheet."""
    rows: list[Row] = field(repr=False)
    """All that are not empty."""
    start: int
    """The place of the first row below any title. In a table without column names, that row is data."""

    @classmethod
    def of(cls, name: str, separator: str, rows: Iterable[Row], is_header: IsHeader | None = None) -> Self:
        """It starts at the first row that `is_header` accepts, or else at the first that is as full as most."""
        if not (rows := list(rows)):
            raise BibridgeError(f"{name} is empty. It should have a row of column names, then the data.")
        sample = rows[:_SAMPLE_ROWS]
        named = [row for row in sample if is_header and is_header(row.cells)]
        width, _ = _usual_width(sample)
        full = [row for row in sample if len(row.cells) >= width]
        # Spreadsheets pad a title with separators, so its width alone does not give it away.
        first = (named or [row for row in full if sum(map(bool, row.cells)) > 1] or full)[0]
        return cls(name, separator, rows, rows.index(first))

    @property
    def header(self) -> list[str]:
        return self.rows[self.start].cells

    def body(self) -> list[Row]:
        """The rows below the header, without the repeats of it that joined files have."""
        return [row for row in self.rows[self.start + 1 :] if row.cells != self.header]


def parse_table(
    text: str, name: str, is_header: IsHeader | None = None, separators: str = SEPARATORS
) -> Table:
    """The separator is one that gives a row that `is_header` accepts, and the most rows of one width."""
    if hint := _EXCEL_HINT.match(text):
        separators, text = hint[1], "\n" + text[hint.end() :]
    lines = lines_of(text)

    def fit(separator: str) -> tuple[bool, float]:
        if not (sample := list(islice(split_rows(lines, separator, name), _SAMPLE_ROWS))):
            return False, -1
        width, share = _usual_width(sample)
        return any(is_header(row.cells) for row in sample if is_header), share if width > 1 else 0

    separator = max(separators, key=fit)
    return Table.of(name, separator, split_rows(lines, separator, name), is_header)


def lines_of(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, only CR and LF end a line."""
    return _LINE.findall(text)


def split_rows(lines: Sequence[str], separator: str, name: str, *, one_line: bool = False) -> Iterator[Row]:
    """The rows that are not empty. With `one_line`, quotation marks cannot carry a cell on to the next line."""
    start = 0
    while start < len(lines):
        require_within(Limit.COLUMNS, f"The width of {name}", lines[start].count(separator), "Give fewer.")
        following = map(lines.__getitem__, range(start, start + 1 if one_line else len(lines)))
        try:
            reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
            cells, end = next(reader), start + reader.line_num
        except (csv.Error, ValueError):
            # A stray quotation mark must not swallow the rows after it, so its line is read alone.
            cells, end = _split_loosely(lines[start], separator), start + 1
        cells, text = [cell.strip() for cell in cells], "".join(lines[start:end]).rstrip("\r\n")
        if any(cells) and not _CODE_FENCE.fullmatch(text):
            yield Row(start + 1, cells, text)
        start = end


def _split_loosely(line: str, separator: str) -> list[str]:
    """Quotation marks count only where they enclose a whole cell. The csv module would drop the others."""
    mark = re.escape(separator)
    cells = re.findall(rf'(?: *+"((?:[^"]|"")*+)" *|([^{mark}]*)){mark}', line.rstrip("\r\n") + separator)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    """And the share of the rows that have it."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    return width, widths[width] / len(rows)


def write_rows(file: IO[str], rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which `unguarded` takes away."""
    # With all text in quotation marks, a spreadsheet that splits at semicolons finds no cell inside it.
    writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in rows)


def unguarded(cell: str) -> str:
    return cell[1:].strip() if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell.strip())

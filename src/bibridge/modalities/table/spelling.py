"""Numbers written as text, with a decimal point or a decimal comma."""

import re

from bibridge.data.delimited import StoredNumber

_MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "-", "?", "."})
_TRUTHS = {"true": 1.0, "false": 0.0}
_OTHER_MARK = {".": ",", ",": "."}
_SPACING = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}(?!\d))")
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}


def parse_number(cell: str, mark: str) -> float | None:
    """The value of a cell, where `mark` is the decimal mark and the other one groups thousands."""
    mark = "." if isinstance(cell, StoredNumber) else mark
    cell = _SPACING.sub("", cell).replace("\u2212", "-")
    if _WITH_MARK[mark].fullmatch(cell):
        return float(cell.replace(_OTHER_MARK[mark], "").replace(mark, "."))
    return _TRUTHS.get(cell.casefold())


def is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_word(cell: str) -> bool:
    """Text that is neither a number nor a stand-in for one."""
    return not (is_number(cell) or is_missing(cell) or cell.casefold().lstrip("+-") in ("inf", "infinity"))

"""What bibridge says to a user whose input needs attention."""

import difflib
import importlib
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from types import ModuleType

# Control codes but for tab and newline, the marks that reorder a line, and bytes that were not text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Users' text with what a terminal would obey spelled out, as in \\x1b."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


class BibridgeError(ValueError):
    """Something the user can put right. The message names the cause and the cure."""

    def __str__(self) -> str:
        return printable(super().__str__())


class BibridgeWarning(UserWarning):
    """The job goes on, but not quite as the user may expect."""


def warn(message: str) -> None:
    warnings.warn(printable(message), BibridgeWarning, stacklevel=3)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or the choices themselves when none is near."""
    choices = list(choices)
    but_for_case = [choice for choice in choices if choice.casefold() == word.casefold()]
    if nearest := but_for_case or difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {some_of(choices, limit=30)}."


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def as_flags(names: Iterable[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)


def first_line(error: BaseException) -> str:
    """The gist of another library's exception, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BibridgeError(
            f"This needs {module}, which could not be imported ({first_line(error)}). "
            f'Install bibridge again with its {extra} extra. In a checkout: pip install ".[{extra}]"'
        ) from error


def refusal(check: Callable[[], object]) -> str | None:
    """The message that `check` raises for the user, or None if it passes."""
    try:
        check()
    except BibridgeError as error:
        return str(error)
    return None


def require_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise BibridgeError(f"{name} must be a whole number of at least {least}, not {value!r}.")


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Our warnings, for the report, which outlives the terminal. All are still issued."""
    noted: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BibridgeWarning)
            yield noted
    finally:
        noted += dict.fromkeys(str(each.message) for each in caught if each.category is BibridgeWarning)
        for each in caught:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def require_between(name: str, value: object, least: float, most: float = math.inf) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most or math.isinf(value):
        allowed = f"between {least:g} and {most:g}" if most < math.inf else f"{least:g} or more"
        raise BibridgeError(f"{name} must be {allowed}, not {value!r}.")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in (choices := list(choices)):
        raise BibridgeError(f"There is no {name} {value!r}. {did_you_mean(str(value), choices)}")

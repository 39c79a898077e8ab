"""Turning the bytes of users' files into text."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

import chardet

from bibridge.runtime.errors import BibridgeError, warn

# What editors and spreadsheets save in. Each rarer code page would be taken for some Western text.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "mac-roman"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
_TEXTS_POOLED, _BYTES_POOLED = 10_000, 200_000


class Decoder:
    """One serves a whole data set, so that a thousand caption files have one code page and give one warning."""

    def __init__(self, encoding: str | None = None) -> None:
        """`encoding` is the user's word on the files that are not Unicode."""
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise BibridgeError(
                f"There is no encoding {encoding!r}. Give --encoding a name such as cp1250, gbk or shift_jis."
            ) from error
        self.encoding = encoding
        self._announced: set[str] = set()
        self._texts: Callable[[], Iterable[bytes]] = tuple

    def choose_from(self, texts: Callable[[], Iterable[bytes]]) -> None:
        """Name all of the data set's texts. One accent says little, so the code page is chosen from them together."""
        self._texts = texts
        vars(self).pop("_code_page", None)

    def read(self, path: Path) -> str:
        try:
            return self.decode(path.read_bytes(), str(path))
        except OSError as error:
            raise BibridgeError(f"Cannot read {path}: {error.strerror}.") from error

    def decode(self, content: bytes, name: str) -> str:
        """The text, without its byte-order mark."""
        found = _detect(content)
        is_unicode = found is not None and found.startswith("utf")
        if found and not (is_unicode or self.encoding or content.isascii()):
            found = self._code_page or found
        encoding = (found if is_unicode else self.encoding or found) or "utf-8"
        try:
            text = content.decode(encoding).lstrip("\ufeff")
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise BibridgeError(
                f"{name}, line {line}, is not text in {encoding}. "
                "Save it as UTF-8, or name its encoding with --encoding."
            ) from error
        guessed = found and not (is_unicode or self.encoding or encoding in self._announced)
        if guessed and not text.isascii() and (words := re.search(r"\w{0,12}[^\0-\x7f].{0,24}", text)):
            self._announced.add(encoding)
            warn(
                f"{name} is not Unicode, and was read as {encoding}, which gives {words[0].strip()!r}. "
                "If that is wrong, name the encoding with --encoding, or save all of the text as UTF-8."
            )
        return text

    @cached_property
    def _code_page(self) -> str | None:
        pool = b""
        for text in islice(self._texts(), _TEXTS_POOLED):
            if not text.isascii() and not (_detect(text) or "utf").startswith("utf"):
                pool += text + b"\n"
            if len(pool) > _BYTES_POOLED:
                break
        return _detect(pool) if pool else None


def _detect(content: bytes) -> str | None:
    found = chardet.detect(
        content, max_bytes=len(content) + 1, compat_names=False, include_encodings=_ENCODINGS
    )
    return found["encoding"]

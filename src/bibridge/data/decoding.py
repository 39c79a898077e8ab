"""Turning the bytes of users' files into text."""

import re
from pathlib import Path

import chardet

from bibridge.runtime.errors import BibridgeError, warn


class Decoder:
    """One serves a whole data set, so that a thousand caption files give one warning."""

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

    def read(self, path: Path) -> str:
        try:
            return self.decode(path.read_bytes(), str(path))
        except OSError as error:
            raise BibridgeError(f"Cannot read {path}: {error.strerror}.") from error

    def decode(self, content: bytes, name: str) -> str:
        """The text, without its byte-order mark."""
        candidates = chardet.detect_all(
            content,
            ignore_threshold=True,
            max_bytes=len(content) + 1,
            prefer_superset=True,
            compat_names=False,
            # Plain ASCII can look like the first two, and Windows-1251 in small letters like the last.
            exclude_encodings=["utf-7", "hz", "mac-cyrillic"],
        )
        guess = _likeliest(candidates)
        is_unicode = guess is not None and guess.startswith("utf")
        encoding = (guess if is_unicode else self.encoding or guess) or "utf-8"
        try:
            text = content.decode(encoding).lstrip("\ufeff")
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise BibridgeError(
                f"{name}, line {line}, is not text in {encoding}. "
                "Save it as UTF-8, or name its encoding with --encoding."
            ) from error
        guessed = guess and not (is_unicode or self.encoding or encoding in self._announced)
        if guessed and not text.isascii() and (words := re.search(r"\w{0,12}[^\0-\x7f].{0,24}", text)):
            self._announced.add(encoding)
            warn(
                f"{name} is not Unicode, and was read as {encoding}, which gives {words[0].strip()!r}. "
                "If that is wrong, name the encoding with --encoding, or save all of the text as UTF-8."
            )
        return text


def _likeliest(candidates: list[chardet.DetectionDict]) -> str | None:
    """One or two accents fit many code pages about equally, and Windows-1252 is by far the commonest."""
    first, confidence = candidates[0], {each["encoding"]: each["confidence"] for each in candidates}
    return "cp1252" if 2 * confidence.get("cp1252", -1) + 0.01 > first["confidence"] else first["encoding"]

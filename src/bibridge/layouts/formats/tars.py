"""WebDataset tars, read as a stream and never unpacked."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

from bibridge.data.folders import is_litter
from bibridge.data.sources import Skip
from bibridge.layouts import skips
from bibridge.layouts.columns import Columns
from bibridge.layouts.layout import Layout, Row, known_start
from bibridge.layouts.sidecars import Member, most_bytes, sample_rows
from bibridge.layouts.sides import Sides
from bibridge.layouts.tar_fields import TarFields, by_field, find_fields
from bibridge.runtime.errors import first_line

WINDOW_SAMPLES = 1000
WINDOW_BYTES = 64 << 20
_MEMBERS_THAT_SHOW_THE_FIELDS = 60
_READ_ERRORS = (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError, ValueError)
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class Tars(Layout):
    format, streamed, order = "WebDataset", True, -1
    suffixes = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
    merges, separator = False, "/"
    _fields: TarFields

    @classmethod
    def recognises(cls, path: Path, start: bytes, sides: Sides) -> bool:
        """The name counts only where the content is damaged."""
        with suppress(*_READ_ERRORS), _decompressed(path) as stream:
            return bool(tarfile.TarInfo.frombuf(stream.read(tarfile.BLOCKSIZE), "utf-8", "surrogateescape"))
        is_other = known_start(start) and not start.startswith(b"\x1f\x8b")
        return path.name.lower().endswith(cls.suffixes) and not is_other

    def first_rows(self) -> list[Mapping[Any, Any]]:
        """The name of each member, under its field."""
        return list(by_field(self._first_names()))

    def shard_columns(self) -> Columns:
        self._fields = find_fields(self._first_names(), self.sides, str(self.paths[0]))
        first, second = self.sides.both
        self._asked = second.column
        if not self.sides.inline:
            first, second = (
                replace(first, column=self._fields.first),
                replace(second, column=self._fields.second),
            )
        elif self._fields.second == (second.column or "").lstrip("."):
            second = replace(second, column=None)  # The user's word is a field, and so no key in the JSON.
        self.sides = replace(self.sides, first=first, second=second)
        return Columns.of_fields(self.sides)

    def facts(self) -> list[Any]:
        return [self._asked]

    def encoded_texts(self) -> Iterator[bytes]:
        for path in self.paths:
            for _, member in self._members(path, damage=[]):
                if isinstance(member.content, bytes) and not self._is_large(member):
                    yield member.content

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        damage: list[Skip] = []
        for sample in self._samples(path, damage):
            yield from sample_rows(sample, self.sides)
        yield from damage[:1]

    def _samples(self, path: Path, damage: list[Skip]) -> Iterator[list[Member]]:
        """Pair members within a window of recent samples.

        A member whose partner is further away waits without its bytes, which a second pass fetches.
        So a tar in the usual order is read once in constant memory, and any other order still reads right.
        """
        window: OrderedDict[str, list[Member]] = OrderedDict()
        strays: dict[str, list[Member]] = {}
        held = 0

        def release(key: str) -> Iterator[list[Member]]:
            nonlocal held
            sample = window.pop(key)
            held -= sum(member.span[1] for member in sample)
            if self._is_whole(sample):
                yield sample
            elif any(member.role != "other" for member in sample):
                strays.setdefault(key, []).extend(map(self._without_bytes, sample))

        for key, member in self._members(path, damage):
            earlier = window.get(key, [])
            if any(member.name == other.name for other in earlier) and self._is_whole(earlier):
                yield from release(key)  # Joined tars may each count from 0.
            if key in strays:
                strays[key].append(self._without_bytes(member))
                continue
            window.setdefault(key, []).append(member)
            held += member.span[1]
            while len(window) > WINDOW_SAMPLES or (held > WINDOW_BYTES and len(window) > 1):
                yield from release(next(iter(window)))
        for key in list(window):
            yield from release(key)
        yield from (sample for sample in strays.values() if not self._is_whole(sample))
        with _noting(damage):
            yield from self._with_bytes(path, filter(self._is_whole, strays.values()))

    def _first_names(self) -> list[str]:
        names: list[str] = []
        for path in self.paths:
            with suppress(*_READ_ERRORS), _decompressed(path) as stream:  # Reading reports the damage.
                names.extend(name for name, _ in islice(_headers(stream), _MEMBERS_THAT_SHOW_THE_FIELDS))
            if names:
                break
        return names

    def _members(self, path: Path, damage: list[Skip]) -> Iterator[tuple[str, Member]]:
        """Each with the key of its sample, up to any `damage`."""
        with _noting(damage), _decompressed(path) as stream:
            for name, info in _headers(stream):
                key, role = self._fields.place(name, self.sides)
                if role == "other":
                    yield key, Member(name, role, None)
                elif role and (not info.isreg() or info.issparse()):
                    detail = "a link or a special file; pack it with tar --dereference --hard-dereference"
                    yield key, Member(name, role, Skip("", skips.UNREADABLE_FILE, detail))
                elif role and info.size > (limit := most_bytes(role, self.sides)):
                    yield key, Member(name, role, skips.too_large(info.size, limit))
                elif role:
                    span = (info.offset_data, info.size)
                    yield key, Member(name, role, _read_span(stream, span), span)

    def _is_whole(self, sample: list[Member]) -> bool:
        roles = {member.role for member in sample}
        return "first" in roles and ("second" in roles or ("json" in roles and bool(self.sides.inline)))

    def _is_large(self, member: Member) -> bool:
        return member.role == "first" or (member.role == "second" and not self.sides.inline)

    def _without_bytes(self, member: Member) -> Member:
        has_bytes = self._is_large(member) and isinstance(member.content, bytes)
        return replace(member, content=None) if has_bytes else member

    def _with_bytes(self, path: Path, samples: Iterable[list[Member]]) -> Iterator[list[Member]]:
        # In the tar's order and with a stream for each side, since a compressed one seeks back by starting over.
        with _decompressed(path) as firsts, _decompressed(path) as seconds:
            for sample in sorted(samples, key=lambda each: min(m.span for m in each if m.role == "first")):
                yield [
                    replace(each, content=_read_span(firsts if each.role == "first" else seconds, each.span))
                    if each.content is None and self._is_large(each)
                    else each
                    for each in sample
                ]


@contextmanager
def _noting(damage: list[Skip]) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        damage.append(Skip("", skips.DAMAGED_TAR, first_line(error)))


def _headers(stream: IO[bytes]) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Of the files that are not litter, with their names tidied."""
    with _StrictTar(fileobj=stream, encoding="utf-8", ignore_zeros=True) as tar:
        while info := tar.next():
            tar.members.clear()  # tarfile would remember every header.
            parts = [part for part in info.name.replace("\\", "/").split("/") if part not in ("", ".")]
            if not (info.isdir() or any(is_litter(part, hidden=False) for part in parts)):
                yield "/".join(parts), info


def _read_span(stream: IO[bytes], span: tuple[int, int]) -> bytes:
    offset, size = span
    stream.seek(offset)
    if len(content := stream.read(size)) < size:
        raise tarfile.ReadError("it ends inside a member")
    return content


def _decompressed(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), open)
    return opener(path, "rb")


class _StrictHeader(tarfile.TarInfo):
    """Left alone, tarfile takes a missing or broken header for the end of the archive."""

    __slots__ = ()

    @classmethod
    def fromtarfile(cls, tar: Any) -> Any:
        try:
            header = super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            problem = type(error).__name__  # These classes are not exported.
            if problem == "EOFHeaderError":
                tar.saw_end_mark = True
            elif not (tar.saw_end_mark and problem in ("EmptyHeaderError", "TruncatedHeaderError")):
                raise tarfile.ReadError(f"{error} at byte {tar.offset:,}") from error
            raise
        tar.saw_end_mark = False
        return header


class _StrictTar(tarfile.TarFile):
    tarinfo = _StrictHeader
    saw_end_mark = False
    members: list[tarfile.TarInfo]

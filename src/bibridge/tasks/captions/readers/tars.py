"""WebDataset tars, read as a stream and never unpacked."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from bibridge.data.folders import is_litter
from bibridge.data.sources import PairSource, Part, Skip
from bibridge.data.split_names import split_of_data_file
from bibridge.modalities.picture.files import UNREADABLE_FILE
from bibridge.runtime.errors import first_line
from bibridge.runtime.limits import Limit
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options
from bibridge.tasks.captions.readers.fingerprints import fingerprint
from bibridge.tasks.captions.readers.records import printable
from bibridge.tasks.captions.readers.samples import (
    MAX_CAPTION_FILE_BYTES,
    Member,
    is_paired,
    read_sample,
    too_large,
)
from bibridge.tasks.captions.readers.tar_fields import Fields, find_fields

MAX_IMAGE_BYTES = Limit.TAR_IMAGE.most
WINDOW_SAMPLES = 1000
WINDOW_BYTES = 64 << 20
_MEMBERS_THAT_SHOW_THE_FIELDS = 60
_READ_ERRORS = (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError, ValueError)
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def is_tar(path: Path) -> bool:
    try:
        with _decompressed(path) as stream:
            tarfile.TarInfo.frombuf(stream.read(tarfile.BLOCKSIZE), "utf-8", "surrogateescape")
    except _READ_ERRORS:
        return False
    return True


def open_tars(name: str, root: Path, paths: Sequence[Path], options: Options) -> PairSource:
    shards = {printable(path.relative_to(root).as_posix()): path for path in paths}
    facts = [options.text_column, *map(split_of_data_file, shards), *filter(None, [options.decoder.encoding])]
    fields = find_fields(next(filter(None, map(_first_names, paths)), []), options, name)
    if fields.text == (options.text_column or "").lstrip("."):  # It is no key in the JSON, then.
        options = replace(options, text_column=None)
    parts = [Part(shard, partial(_read, path, shard, fields, options)) for shard, path in shards.items()]
    return PairSource(name, "WebDataset", parts, partial(fingerprint, facts, paths))


def _first_names(path: Path) -> list[str]:
    names = []
    with suppress(*_READ_ERRORS), _decompressed(path) as stream:  # Reading reports the damage.
        for name, _ in islice(_headers(stream), _MEMBERS_THAT_SHOW_THE_FIELDS):
            names.append(name)
    return names


def _read(path: Path, shard: str, fields: Fields, options: Options) -> Iterator[Entry | Skip]:
    """Pair members within a window of recent samples.

    A member whose partner is further away waits without its image bytes, which a second pass fetches.
    So a tar in the usual order is read once in constant memory, and any other order still reads right.
    """
    entries = partial(read_sample, prefix=f"{shard}/", split=split_of_data_file(shard), options=options)
    window: OrderedDict[str, list[Member]] = OrderedDict()
    strays: dict[str, list[Member]] = {}
    held = 0
    damage = []

    def release(key: str) -> Iterator[Entry | Skip]:
        nonlocal held
        sample = window.pop(key)
        held -= sum(member.span[1] for member in sample)
        if is_paired(sample):
            yield from entries(sample)
        elif any(member.kind != "other" for member in sample):
            strays.setdefault(key, []).extend(map(_without_image_bytes, sample))

    try:
        for key, member in _members(path, shard, fields):
            if key in window and is_paired(window[key]) and any(member.name == m.name for m in window[key]):
                yield from release(key)  # Joined tars may each count from 0.
            if key in strays:
                strays[key].append(_without_image_bytes(member))
                continue
            window.setdefault(key, []).append(member)
            held += member.span[1]
            while len(window) > WINDOW_SAMPLES or (held > WINDOW_BYTES and len(window) > 1):
                yield from release(next(iter(window)))
    except _READ_ERRORS as error:
        damage.append(Skip(shard, reasons.DAMAGED_TAR, first_line(error)))
    for key in list(window):
        yield from release(key)
    try:
        for sample in _with_image_bytes(path, list(strays.values())):
            yield from entries(sample)
    except _READ_ERRORS as error:
        damage.append(Skip(shard, reasons.DAMAGED_TAR, first_line(error)))
    yield from damage[:1]


def _without_image_bytes(member: Member) -> Member:
    if member.kind == "image" and isinstance(member.content, bytes):
        member.content = None
    return member


def _with_image_bytes(path: Path, samples: list[list[Member]]) -> Iterator[list[Member]]:
    yield from (sample for sample in samples if not is_paired(sample))
    # In the tar's order, since a compressed stream can only seek back by starting over.
    paired = sorted(filter(is_paired, samples), key=lambda s: min(m.span for m in s if m.kind == "image"))
    if not paired:
        return
    with _decompressed(path) as stream:
        for sample in paired:
            yield [
                m
                if m.content is not None or m.kind == "other"
                else Member(m.name, m.kind, _read_span(stream, m.span))
                for m in sample
            ]


def _headers(stream: IO[bytes]) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Of the files that are not litter, with their names tidied."""
    with _StrictTar(fileobj=stream, encoding="utf-8", ignore_zeros=True) as tar:
        while info := tar.next():
            tar.members.clear()  # tarfile would remember every header.
            parts = [part for part in info.name.replace("\\", "/").split("/") if part not in ("", ".")]
            if not (info.isdir() or any(is_litter(part, hidden=False) for part in parts)):
                yield "/".join(parts), info


def _members(path: Path, shard: str, fields: Fields) -> Iterator[tuple[str, Member]]:
    """Each with the key of its sample."""
    with _decompressed(path) as stream:
        for name, info in _headers(stream):
            key, kind = fields.place(name)
            if not kind:
                continue
            limit = MAX_IMAGE_BYTES if kind == "image" else MAX_CAPTION_FILE_BYTES
            if kind == "other":
                yield key, Member(name, kind, None)
            elif not info.isreg() or info.issparse():
                detail = "a link or a special file; pack it with tar --dereference --hard-dereference"
                yield key, Member(name, kind, Skip(printable(f"{shard}/{name}"), UNREADABLE_FILE, detail))
            elif info.size > limit:
                yield key, Member(name, kind, too_large(printable(f"{shard}/{name}"), info.size, limit))
            else:
                span = (info.offset_data, info.size)
                yield key, Member(name, kind, _read_span(stream, span), span)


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

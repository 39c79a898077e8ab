"""Pairing the files that share a name, as a.jpg and a.txt do, in a folder or in a tar."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import split_of_folders
from bibridge.layouts import skips
from bibridge.layouts.columns import named_columns
from bibridge.layouts.entries import checked, in_parts
from bibridge.layouts.file_names import Role, is_companion, is_notice, role_of, sample_key
from bibridge.layouts.fingerprints import fingerprint
from bibridge.layouts.layout import Row
from bibridge.layouts.sides import Entry, Sides
from bibridge.runtime.errors import first_line
from bibridge.runtime.limits import Limit, parse_nested

# Numbers stay as written, so that a caption of 1.50 or a name of 7 is text like any other.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode
_BLANK = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"


@dataclass(slots=True)
class Member:
    name: str
    role: Role
    content: bytes | str | Skip | None
    """The bytes, a path, or why the file cannot be used. None until it has been read."""
    span: tuple[int, int] = (0, 0)
    """Its offset and size in a tar."""

    @property
    def is_partner(self) -> bool:
        return self.role in ("second", "json")


def parse_json(text: str, name: object) -> Any:
    return parse_nested(_decode, text, name)


def most_bytes(role: Role, sides: Sides) -> int:
    return Limit.CAPTION_FILE.most if role == "json" else sides.both[role == "second"].modality.most_bytes


def is_paired(members: list[Member]) -> bool:
    return any(member.role == "first" for member in members) and any(member.is_partner for member in members)


def has_only_other_formats(members: list[Member]) -> bool:
    """Whether the first side is there, but in no format that can be read."""
    roles = {member.role for member in members}
    return roles >= {"other", "second"} and "first" not in roles


def sample_rows(members: list[Member], sides: Sides) -> Iterator[Row | Skip]:
    """Of the files that have one key."""
    firsts = [member for member in members if member.role == "first"]
    partners = [member for member in members if member.is_partner]
    if has_only_other_formats(members):
        other = next(member for member in members if member.role == "other")
        if not is_notice(other.name):
            yield Skip(other.name, skips.UNSUPPORTED.format(sides.files.noun))
    elif not firsts:
        meant = (each for each in partners if each.role == "second" or _read_json(each, sides)[0])
        if alone := next((each for each in meant if not is_notice(each.name)), None):
            yield Skip(alone.name, sides.lacking(0))
    # A mask may have the very name of its image, in another folder.
    main = [first for first in firsts if not is_companion(first.name)] or firsts
    # Where a key has several files, a partner goes to those whose names fit it best.
    best = {each.name: max((_fit(each, first, main) for first in firsts), default=()) for each in partners}
    for first in firsts:
        own = [each for each in partners if _fit(each, first, main) == best[each.name]]
        yield _row(first, own, sides)


def _fit(partner: Member, first: Member, main: list[Member]) -> tuple[bool, ...]:
    stem, first_stem = partner.name.rpartition(".")[0], first.name.rpartition(".")[0]
    same_file = stem.rpartition("/")[2] == first_stem.rpartition("/")[2]
    return stem == first.name, stem == first_stem, first in main, same_file


def _row(first: Member, partners: list[Member], sides: Sides) -> Row | Skip:
    seconds: list[Any] = []
    in_json: list[Any] = []
    failures = [partner.content for partner in partners if isinstance(partner.content, Skip)]
    split = None
    for partner in partners:
        if partner.role == "json":
            cells, named, failure = _read_json(partner, sides)
            in_json, split, failures = in_json + cells, named or split, failures + failure
        elif isinstance(partner.content, bytes) and partner.content not in seconds:
            seconds.append(partner.content)
    # JSON usually repeats what a file of the second side holds, so only one of them is read.
    if in_json and (sides.second.column or not any(content.strip(_BLANK) for content in seconds)):
        seconds = in_json
    if not seconds:
        is_spare = sides.inline and is_companion(first.name)
        lack = Skip("", skips.COMPANION.format(sides.files.noun) if is_spare else sides.lacking(1))
        return replace((failures or [lack])[0], item=first.name)
    if not sides.inline and len(seconds) > 1:
        return Skip(first.name, skips.AMBIGUOUS_NAME)
    fields = sides.fields(first.content, seconds if sides.inline else seconds[0], split)
    return Row(first.name, fields, split_of_folders(first.name))


def _read_json(member: Member, sides: Sides) -> tuple[list[Any], Any, list[Skip]]:
    """Its inline items, its split, and a skip if it cannot be parsed."""
    try:
        content = member.content if isinstance(member.content, bytes) else b""
        fields = parse_json(sides.decoder.decode(content, member.name), "it")
    except ValueError as error:
        return [], None, [Skip("", skips.MALFORMED_ROW, f"its JSON is broken: {first_line(error)}")]
    if not isinstance(fields, dict):
        return [fields] if sides.inline else [], None, []
    columns = named_columns(tuple(fields), sides)
    has_items = sides.inline and not columns.tentative
    return columns.cells(fields, sides)[1] if has_items else [], fields.get(columns.split), []


def group_files(root: Path, names: Iterable[str], sides: Sides) -> list[list[Member]]:
    """The files of either side among `names`, by key."""
    samples = defaultdict(list)
    for name in sorted(names, key=sides.files.may_be_file):  # Files of unknown kinds only join a sample.
        key = sample_key(name, sides)
        if (role := role_of(name, sides)) and (role != "other" or key in samples):
            path = f"{sides.root or root}/{name}" if role == "first" else None
            samples[key].append(Member(name, role, path))
    return list(samples.values())


def open_sidecars(name: str, root: Path, samples: Sequence[list[Member]], sides: Sides) -> PairSource:
    def content(member: Member) -> bytes | Skip:
        path, limit = root / member.name, most_bytes(member.role, sides)
        try:
            if (size := path.stat().st_size) > limit:
                return skips.too_large(size, limit)
            return path.read_bytes() if size else b""
        except OSError as error:
            return Skip("", skips.UNREADABLE_FILE, error.strerror or "")

    def read(some: Sequence[list[Member]]) -> Iterator[Entry | Skip]:
        for sample in some:
            members = [replace(each, content=content(each)) if each.is_partner else each for each in sample]
            for row in sample_rows(members, sides):
                if isinstance(row, Skip):
                    yield replace(row, item=skips.printable(row.item))
                else:
                    cells = [row.fields[key] for key in (sides.first.key, sides.second.key, "split")]
                    yield from checked(sides, skips.printable(row.where), cells, row.split)

    def encoded_texts() -> Iterator[bytes]:
        contents = (content(member) for sample in paired for member in sample if member.is_partner)
        return (each for each in contents if isinstance(each, bytes))

    def digest() -> str:
        facts = ((each.item, each.inline, each.split) for each in read(paired) if isinstance(each, Entry))
        paths = [Path(each.content) for sample in paired for each in sample if isinstance(each.content, str)]
        return fingerprint(facts, paths)

    paired = list(filter(is_paired, samples))
    sides.decoder.choose_from(encoded_texts)
    nouns = [side.modality.noun for side in sides.both]
    return PairSource(name, "{}s with {} files".format(*nouns), in_parts(samples, read), digest)

"""A folder of files that each have their partner beside them, as a.jpg has a.txt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bibridge.data.sources import PairSource, Skip
from bibridge.layouts import skips
from bibridge.layouts.entries import checked, in_parts
from bibridge.layouts.file_names import role_of, sample_key
from bibridge.layouts.fingerprints import fingerprint
from bibridge.layouts.samples import Member, is_paired, most_bytes, sample_rows
from bibridge.layouts.sides import Entry, Sides


def group_files(root: Path, names: Iterable[str], sides: Sides) -> list[list[Member]]:
    """The files of either side among `names`, by key."""
    samples = defaultdict(list)
    for name in sorted(names, key=sides.files.may_be_file):  # Files of unknown kinds only join a sample.
        key = sample_key(name, sides)
        if (role := role_of(name, sides)) and (role != "other" or key in samples):
            samples[key].append(
                Member(name, role, f"{sides.root or root}/{name}" if role == "first" else None)
            )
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
        return fingerprint(
            facts, [Path(m.content) for each in paired for m in each if isinstance(m.content, str)]
        )

    paired = list(filter(is_paired, samples))
    sides.decoder.choose_from(encoded_texts)
    nouns = [side.modality.noun for side in sides.both]
    return PairSource(name, "{}s with {} files".format(*nouns), in_parts(samples, read), digest)

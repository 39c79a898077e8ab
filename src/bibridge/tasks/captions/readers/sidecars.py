"""A folder of images with a caption file beside each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from bibridge.data.sources import PairSource, Part, Skip
from bibridge.modalities.picture.files import UNREADABLE_FILE, may_be_image
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers.columns import Options
from bibridge.tasks.captions.readers.file_names import kind_of, sample_key
from bibridge.tasks.captions.readers.fingerprints import fingerprint
from bibridge.tasks.captions.readers.records import PART_SIZE, printable
from bibridge.tasks.captions.readers.samples import (
    MAX_CAPTION_FILE_BYTES,
    Member,
    is_paired,
    read_sample,
    too_large,
)


def group_files(root: Path, names: Iterable[str], image_root: Path | None = None) -> list[list[Member]]:
    """The images and caption files among `names`, by key."""
    samples = defaultdict(list)
    for name in sorted(names, key=may_be_image):  # Files of unknown kinds only join a sample that is there.
        if (kind := kind_of(name)) and (kind != "other" or sample_key(name) in samples):
            path = f"{image_root or root}/{name}" if kind == "image" else None
            samples[sample_key(name)].append(Member(name, kind, path))
    return list(samples.values())


def open_sidecars(name: str, root: Path, samples: Sequence[list[Member]], options: Options) -> PairSource:
    parts = [
        Part(f"part {number}", partial(_read, root, samples[start : start + PART_SIZE], options))
        for number, start in enumerate(range(0, len(samples), PART_SIZE), start=1)
    ]

    def digest() -> str:
        paired = list(filter(is_paired, samples))
        entries = (entry for entry in _read(root, paired, options) if isinstance(entry, Entry))
        images = [
            Path(member.content) for sample in paired for member in sample if isinstance(member.content, str)
        ]
        return fingerprint(((entry.item, entry.captions, entry.split) for entry in entries), images)

    return PairSource(name, "images with caption files", parts, digest)


def _read(root: Path, samples: Sequence[list[Member]], options: Options) -> Iterator[Entry | Skip]:
    for sample in samples:
        members = [Member(m.name, m.kind, _content(root, m.name)) if m.is_note else m for m in sample]
        yield from read_sample(members, "", None, options)


def _content(root: Path, name: str) -> bytes | Skip:
    path = root / name
    try:
        if (size := path.stat().st_size) > MAX_CAPTION_FILE_BYTES:
            return too_large(printable(name), size, MAX_CAPTION_FILE_BYTES)
        return path.read_bytes() if size else b""
    except OSError as error:
        return Skip(printable(name), UNREADABLE_FILE, error.strerror or "")

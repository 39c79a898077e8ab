"""Pairing images with the caption files that share their names, in a folder or in a tar."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bibridge.data.delimited import decode_text
from bibridge.data.sources import Skip, Split
from bibridge.data.split_names import most_held_out, split_of_folders
from bibridge.modalities.image.files import IMAGE_SUFFIXES, open_image
from bibridge.runtime.errors import first_line
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.captions import clean_captions
from bibridge.tasks.captions.readers.columns import Options, find_columns
from bibridge.tasks.captions.readers.json_tables import parse_json
from bibridge.tasks.captions.readers.records import check_row, printable

MAX_CAPTION_FILE_BYTES = 16 << 20

Kind = Literal["image", "text", "json"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(IMAGE_SUFFIXES, "image"),
    **dict.fromkeys([".txt", ".text", ".caption"], "text"),
    ".json": "json",
}
_ROLES = {".image", ".img", ".meta", ".metadata", ".captions", *_KINDS}
_ROLE_FOLDERS = {"images", "image", "imgs", "img", "captions", "caption", "texts", "text", "txt", "labels"}
_NOT_A_CAPTION = re.compile(r"(.*/)?(readme|licen[cs]e|notice)[^/]*", re.IGNORECASE)


@dataclass(slots=True)
class Member:
    name: str
    kind: Kind
    content: bytes | str | Skip | None
    """The bytes, an image's path, or why the file cannot be used. None until it has been read."""
    span: tuple[int, int] = (0, 0)
    """Its offset and size in a tar."""


def kind_of(name: str) -> Kind | None:
    return _KINDS.get(name[name.rfind(".") :].lower())


def sample_key(name: str) -> str:
    """Equal for a.jpg, A.txt, a.jpg.txt, a.caption.txt and captions/a.txt. Other dots belong to the name."""
    *folders, stem = unicodedata.normalize("NFC", name).casefold().rpartition(".")[0].split("/")
    while (dot := stem.rfind(".")) > 0 and stem[dot:] in _ROLES:
        stem = stem[:dot]
    return "/".join([*(folder for folder in folders if folder not in _ROLE_FOLDERS), stem])


def is_paired(members: list[Member]) -> bool:
    return len({member.kind == "image" for member in members}) == 2


def too_large(item: str, size: int, limit: int) -> Skip:
    return Skip(item, reasons.LARGE_MEMBER, f"{size:,} bytes, and the limit is {limit:,}")


def read_sample(
    members: list[Member], prefix: str, split: Split | None, options: Options
) -> Iterator[Entry | Skip]:
    """The entries of the files that have one key. `prefix` goes before their names in messages."""
    images = [member for member in members if member.kind == "image"]
    notes = [member for member in members if member.kind != "image"]
    if not images:
        for note in notes:
            is_caption = note.kind == "text" or _read_json(note, "", options)[0]
            if is_caption and not _NOT_A_CAPTION.fullmatch(note.name):
                yield Skip(printable(prefix + note.name), reasons.NO_IMAGE)
                break
    for image in images:
        # Where a key has several images, a caption goes to those whose names fit it best.
        own = [
            note
            for note in notes
            if len(images) == 1 or _fit(note, image) == max(_fit(note, other) for other in images)
        ]
        yield from _read_image(image, own, printable(prefix + image.name), split, options)


def _fit(note: Member, image: Member) -> tuple[bool, bool, bool]:
    stem, image_stem = note.name.rpartition(".")[0], image.name.rpartition(".")[0]
    return stem == image.name, stem == image_stem, stem.rpartition("/")[2] == image_stem.rpartition("/")[2]


def _read_image(
    image: Member, notes: list[Member], item: str, split: Split | None, options: Options
) -> Iterator[Entry | Skip]:
    texts: list[object] = []
    fields: list[object] = []
    failures: list[Skip] = []
    named_split = None
    for note in notes:
        if isinstance(note.content, Skip):
            failures.append(note.content)
        elif note.kind == "text":
            texts += [note.content] if note.content not in texts else []
        else:
            captions, value, failure = _read_json(note, item, options)
            fields, named_split, failures = fields + captions, value or named_split, failures + failure
    # JSON usually repeats the text file's caption, so only one of them is read.
    if fields and (options.text_column or not clean_captions(texts, item)[0]):
        texts = fields
    if not texts:
        yield failures[0] if failures else Skip(item, reasons.NO_CAPTION)
        return
    usable, split, skips = check_row(
        item, texts, named_split, most_held_out([split, split_of_folders(image.name)])
    )
    yield from skips
    if isinstance(image.content, Skip):
        yield from [image.content] * len(usable)
    elif usable:
        yield Entry(item, tuple(usable), split, partial(open_image, image.content or b""))


def _read_json(note: Member, item: str, options: Options) -> tuple[list[object], object, list[Skip]]:
    """Its captions, its split, and a skip if it cannot be parsed."""
    try:
        fields = parse_json((decode_text(note.content) or "") if isinstance(note.content, bytes) else "")
    except (ValueError, RecursionError) as error:
        return [], None, [Skip(item, reasons.MALFORMED_ROW, f"its JSON is broken: {first_line(error)}")]
    if not isinstance(fields, dict):
        return [fields], None, []
    _, captions, split = find_columns(tuple(fields), options).values(fields)
    return captions, split, []

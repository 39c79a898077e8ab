"""Pairing images with the caption files that share their names, in a folder or in a tar."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from bibridge.data.sources import Skip, Split
from bibridge.data.split_names import most_held_out, split_of_folders
from bibridge.modalities.picture.files import UNSUPPORTED_IMAGE, open_image
from bibridge.runtime.errors import first_line
from bibridge.runtime.limits import Limit
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.captions import clean_captions
from bibridge.tasks.captions.readers.columns import Options, find_columns
from bibridge.tasks.captions.readers.file_names import Kind, is_companion, is_notice
from bibridge.tasks.captions.readers.json_tables import parse_json
from bibridge.tasks.captions.readers.records import check_row, printable

MAX_CAPTION_FILE_BYTES = Limit.CAPTION_FILE.most


@dataclass(slots=True)
class Member:
    name: str
    kind: Kind
    content: bytes | str | Skip | None
    """The bytes, an image's path, or why the file cannot be used. None until it has been read."""
    span: tuple[int, int] = (0, 0)
    """Its offset and size in a tar."""

    @property
    def is_note(self) -> bool:
        return self.kind in ("text", "json")


def is_paired(members: list[Member]) -> bool:
    return any(member.kind == "image" for member in members) and any(member.is_note for member in members)


def has_only_other_formats(members: list[Member]) -> bool:
    """Whether a caption's picture is there, but in no format that can be read."""
    kinds = {member.kind for member in members}
    return kinds >= {"other", "text"} and "image" not in kinds


def too_large(item: str, size: int, limit: int) -> Skip:
    return Skip(item, reasons.LARGE_MEMBER, f"{size:,} bytes, and the limit is {limit:,}")


def read_sample(
    members: list[Member], prefix: str, split: Split | None, options: Options
) -> Iterator[Entry | Skip]:
    """The entries of the files that have one key. `prefix` goes before their names in messages."""
    images = [member for member in members if member.kind == "image"]
    notes = [member for member in members if member.is_note]
    if has_only_other_formats(members):
        other = next(member for member in members if member.kind == "other")
        if not is_notice(other.name):
            yield Skip(printable(prefix + other.name), UNSUPPORTED_IMAGE, "export it as JPEG or PNG")
    elif not images:
        for note in notes:
            is_caption = note.kind == "text" or _read_json(note, note.name, options)[0]
            if is_caption and not is_notice(note.name):
                yield Skip(printable(prefix + note.name), reasons.NO_IMAGE)
                break
    # A mask may have the very name of its image, in another folder.
    pictures = [image for image in images if not is_companion(image.name)] or images
    for image in images:
        # Where a key has several images, a caption goes to those whose names fit it best.
        own = [
            note
            for note in notes
            if len(images) == 1
            or _fit(note, image, pictures) == max(_fit(note, other, pictures) for other in images)
        ]
        yield from _read_image(image, own, printable(prefix + image.name), split, options)


def _fit(note: Member, image: Member, pictures: list[Member]) -> tuple[bool, ...]:
    stem, image_stem = note.name.rpartition(".")[0], image.name.rpartition(".")[0]
    same_file = stem.rpartition("/")[2] == image_stem.rpartition("/")[2]
    return stem == image.name, stem == image_stem, image in pictures, same_file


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
    if fields and (options.text_column or not clean_captions(texts, item, options.decoder)[0]):
        texts = fields
    if not texts:
        yield (
            failures[0]
            if failures
            else Skip(item, reasons.COMPANION if is_companion(image.name) else reasons.NO_CAPTION)
        )
        return
    usable, split, skips = check_row(
        item, texts, named_split, most_held_out([split, split_of_folders(image.name)]), options.decoder
    )
    yield from skips
    if isinstance(image.content, Skip):
        yield from [image.content] * len(usable)
    elif usable:
        yield Entry(item, tuple(usable), split, partial(open_image, image.content or b""))


def _read_json(note: Member, item: str, options: Options) -> tuple[list[object], object, list[Skip]]:
    """Its captions, its split, and a skip if it cannot be parsed."""
    try:
        content = note.content if isinstance(note.content, bytes) else b""
        fields = parse_json(options.decoder.decode(content, f"The JSON of {item}"), "it")
    except ValueError as error:
        return [], None, [Skip(item, reasons.MALFORMED_ROW, f"its JSON is broken: {first_line(error)}")]
    if not isinstance(fields, dict):
        return [fields], None, []
    columns = find_columns(tuple(fields), options)
    _, captions, split = columns.values(fields)
    return [] if columns.tentative else captions, split, []

"""Data whose captions are in files that name the images: tables, COCO captions, the Flickr token file."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import most_held_out, split_of_data_file, split_of_folders
from bibridge.modalities.picture.files import (
    CORRUPT_IMAGE,
    UNSUPPORTED_IMAGE,
    UnreadableImage,
    is_image_name,
    may_be_image,
    open_image,
)
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options
from bibridge.tasks.captions.readers.fingerprints import fingerprint
from bibridge.tasks.captions.readers.locate import ImageLocator, NotFound
from bibridge.tasks.captions.readers.records import Record, check_row, in_parts, merge, printable


class ListedRow(NamedTuple):
    where: str
    """Such as "line 7"."""
    image: object
    captions: object
    split: object = None


@dataclass(frozen=True)
class Listing:
    path: Path
    format: str
    rows: Sequence[ListedRow | Skip]
    tentative: bool = False
    """Whether its captions come from a column that may hold something else."""


def open_listings(
    name: str, root: Path, listings: Sequence[Listing], options: Options, images: Iterable[str] = ()
) -> PairSource:
    """`images` are the names below `root` that should each have a caption."""
    prefix = os.path.abspath(options.image_root or root).rstrip(os.sep) + os.sep  # noqa: PTH100
    paths: dict[str, str] = {}

    def records() -> Iterator[Record | Skip]:
        for listing in listings:
            for record in _records(listing, root, prefix, options):
                if isinstance(record, Record):
                    paths[record.item] = str(record.identity)
                yield record

    things = list(merge(records()))
    entries = [thing for thing in things if isinstance(thing, Entry)]
    things += [Skip(item, reasons.NOT_LISTED) for item in map(printable, images) if item not in paths]

    def digest() -> str:
        facts = ((entry.item, entry.captions, entry.split) for entry in entries)
        return fingerprint(facts, [Path(paths[entry.item]) for entry in entries])

    formats = " and ".join(dict.fromkeys(listing.format for listing in listings))
    return PairSource(name, formats, in_parts(things), digest)


def _records(listing: Listing, root: Path, prefix: str, options: Options) -> Iterator[Record | Skip]:
    table = printable(listing.path.relative_to(root).as_posix())
    table_split = split_of_data_file(table)
    locator = ImageLocator(
        options.image_root or listing.path.parent, table_split, look_around=not options.image_root
    )
    found = locator.find_all(_image_name(row.image) for row in listing.rows if isinstance(row, ListedRow))
    for row in listing.rows:
        if isinstance(row, Skip):
            yield row
            continue
        where = f"{table} {row.where}"
        if not (name := _image_name(row.image)):
            yield Skip(where, reasons.NO_IMAGE)
            continue
        path = found[name]
        inside = isinstance(path, str) and path.startswith(prefix)
        item = printable(str(path)[len(prefix) :].replace(os.sep, "/") if inside else name)
        default_split = most_held_out([table_split, split_of_folders(item) if inside else None])
        captions, split, skips = check_row(
            item, row.captions, row.split, default_split, options.decoder, where
        )
        yield from skips
        if isinstance(path, NotFound):
            yield from [Skip(item, path.reason, where)] * len(captions)
        else:
            yield Record(item, path, partial(_load, path), captions, split)


def _load(path: str) -> Image.Image:
    try:
        return open_image(path)
    except UnreadableImage as error:
        if error.reason != CORRUPT_IMAGE or is_image_name(path) or not may_be_image(path):
            raise
        raise UnreadableImage(UNSUPPORTED_IMAGE, "export it as JPEG or PNG", path) from error


def _image_name(value: object) -> str:
    if isinstance(value, Mapping):  # Hugging Face's image type, saved without its bytes.
        value = value.get("path")
    return str(value).strip() if isinstance(value, str | int) else ""

"""Choosing what to read in a folder, which may hold tables, caption files, shards and much else."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bibridge.data.folders import list_files
from bibridge.data.sources import PairSource
from bibridge.data.split_names import split_of_data_file
from bibridge.data.workbooks import WORKBOOK_SUFFIXES
from bibridge.modalities.picture.files import is_image_name
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers.class_folders import open_class_folders
from bibridge.tasks.captions.readers.columns import Options
from bibridge.tasks.captions.readers.listings import Listing, open_listings
from bibridge.tasks.captions.readers.parquet import open_parquet
from bibridge.tasks.captions.readers.samples import Member, has_only_other_formats, is_paired
from bibridge.tasks.captions.readers.sidecars import group_files, open_sidecars
from bibridge.tasks.captions.readers.sniff import file_kind, read_listing
from bibridge.tasks.captions.readers.tars import open_tars

_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_DATA_SUFFIXES = (*_TABLE_SUFFIXES, ".parquet", ".xlsx", ".xls", ".ods", ".zip", ".arrow", ".tar", ".tgz")
_TEXT_SUFFIXES = (
    *_TABLE_SUFFIXES,
    ".json",
    ".txt",
    ".tab",
    ".token",
    ".parquet",
    ".pq",
    *WORKBOOK_SUFFIXES,
    "",
)
# Best first. Each of kohya's tools adds to the file of the one before it.
_USUAL_TABLES = ("metadata", "flickr0k.token", "meta_lat", "meta_clean", "meta_cap_dd", "meta_cap")
_COCO_WITHOUT_CAPTIONS = re.compile(r"(instances|person_keypoints|panoptic|stuff|image_info)_.*\.json")


@dataclass
class Contents:
    """Files by what they hold."""

    tars: list[Path] = field(default_factory=list)
    parquet: list[Path] = field(default_factory=list)
    damaged_parquet: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    refused: dict[Path, BibridgeError] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Iterable[Path], options: Options) -> "Contents":
        contents = cls()
        lists = {"tar": contents.tars, "parquet": contents.parquet, "listing": contents.tables}
        for path in paths:
            try:
                lists.get(file_kind(path, options), contents.damaged_parquet).append(path)
            except BibridgeError as error:
                contents.refused[path] = error
        return contents

    def open_shards(self, name: str, root: Path, options: Options) -> PairSource | None:
        if not self.parquet and not self.tars and not self.damaged_parquet:
            return None
        use_tars = bool(self.tars) and _bytes(self.tars) >= _bytes(self.parquet)
        if unread := self.parquet if use_tars else self.tars:
            warn(f"{name} holds both tars and Parquet files. Not reading {some_of(p.name for p in unread)}.")
        for path, error in self.refused.items():
            if path.suffix == (self.tars if use_tars else self.parquet + self.damaged_parquet)[0].suffix:
                warn(str(error))
        if use_tars:
            return open_tars(name, root, self.tars, options)
        return open_parquet(name, root, sorted(self.parquet + self.damaged_parquet), options)


def open_folder(name: str, root: Path, options: Options) -> PairSource:
    files = list_files(root)
    images = list(filter(is_image_name, list_files(options.image_root) if options.image_root else files))
    others = [file for file in files if not is_image_name(file)]
    samples = group_files(root, sorted(images + others), options.image_root)
    sidecars = {member.name for sample in filter(is_paired, samples) for member in sample if member.is_note}
    candidates = (root / file for file in others if file not in sidecars)
    contents = Contents.of(filter(Path.is_file, candidates), options)
    has_shards = bool(contents.tars or contents.parquet)

    # Without loose images, tables beside shards only describe them.
    listings = _read_listings(contents, options) if images or not has_shards else []
    sure = [listing for listing in listings if not listing.tentative]
    if sure or any(not sidecar.endswith(".json") for sidecar in sidecars):
        listings = sure
    if listings:
        source = open_listings(name, root, _one_for_each_split(listings, root), options, images)
        if not (has_shards or sidecars) or any(isinstance(thing, Entry) for thing in source.read()):
            _warn_of_unread(
                name, "its table", contents, sorted(s for s in sidecars if not s.endswith(".json"))
            )
            for path, error in contents.refused.items():
                if path.suffix.lower() in {listing.path.suffix.lower() for listing in listings} - {
                    ".txt",
                    ".json",
                }:
                    warn(f"Not read: {error}")
            for path in contents.damaged_parquet:
                warn(f"Not read: {path} is cut off or damaged.")
            return source
    if sidecars:
        _warn_of_unread(name, "its caption files", contents, [])
        return open_sidecars(name, root, _without_tables(samples, root, listings), options)
    if shards := contents.open_shards(name, root, options):
        return shards
    if any(map(has_only_other_formats, samples)):  # Each is then skipped for that reason.
        return open_sidecars(name, root, samples, options)
    # A table that could not be read is a mistake to report, and no reason to fall back on the folders' names.
    _raise_for_refused_table(contents)
    if classes := open_class_folders(name, options.image_root or root, images):
        return classes
    raise _nothing_found(name, images, others)


def _read_listings(contents: Contents, options: Options) -> list[Listing]:
    listings = []
    for path in contents.tables:
        if path.suffix.lower() in _TEXT_SUFFIXES and not _COCO_WITHOUT_CAPTIONS.fullmatch(path.name):
            try:
                listings.append(read_listing(path, options))
            except BibridgeError as error:
                contents.refused[path] = error
    return listings


def _one_for_each_split(listings: list[Listing], root: Path) -> list[Listing]:
    """Tables for different folders or splits add up, as do numbered ones. Others may be rival versions."""
    groups: dict[object, dict[str, list[Listing]]] = defaultdict(lambda: defaultdict(list))
    for listing in listings:
        place = (listing.path.parent, split_of_data_file(listing.path.relative_to(root).as_posix()))
        groups[place][re.sub(r"\d+", "0", listing.path.name.lower())].append(listing)
    chosen = []
    for rivals in groups.values():
        usual = [key for stem in _USUAL_TABLES for key in rivals if key.rpartition(".")[0] == stem]
        names = {key: some_of((listing.path.name for listing in rivals[key]), 2) for key in rivals}
        if len(rivals) > 1 and not usual:
            raise BibridgeError(
                f"{root} holds several tables of captions: {some_of(names.values())}. Name the one to read."
            )
        best = (usual or list(rivals))[0]
        if others := [names[key] for key in rivals if key != best]:
            warn(f"Reading {names[best]} in {root}, and not {some_of(others)}. Name another to read it.")
        chosen += rivals[best]
    return chosen


def _without_tables(samples: list[list[Member]], root: Path, listings: list[Listing]) -> list[list[Member]]:
    tables = {listing.path.relative_to(root).as_posix() for listing in listings}
    return [sample for sample in samples if sample[0].name not in tables]


def _warn_of_unread(name: str, read: str, contents: Contents, sidecars: list[str]) -> None:
    if unread := [path.name for path in contents.tars + contents.parquet] + sidecars:
        warn(f"Reading {name} by {read}, so these are not read: {some_of(unread)}.")


def _raise_for_refused_table(contents: Contents) -> None:
    def likelihood(path: Path) -> tuple[bool, bool]:
        return path.stem.lower() in ("metadata", "captions"), path.suffix.lower() in _DATA_SUFFIXES

    if contents.refused and any(likelihood(likeliest := max(contents.refused, key=likelihood))):
        raise contents.refused[likeliest]


def _nothing_found(name: str, images: list[str], others: list[str]) -> BibridgeError:
    found = f"{len(images):,} images but no captions for them" if images else "no images"
    return BibridgeError(
        f"No pairs in {name}: found {found}" + (f" (other files: {some_of(others)})" if others else "") + ". "
        "Expected images with a table such as metadata.csv (columns file_name and text), images with a .txt "
        "file of the same name beside each, a folder of images for each class, WebDataset tars, or Parquet files."
    )


def _bytes(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)

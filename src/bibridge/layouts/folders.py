"""Choosing what to read among files, which may be tables, sidecar files, shards and much else."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from bibridge.data.folders import list_files
from bibridge.data.sources import PairSource
from bibridge.data.split_names import split_of_data_file
from bibridge.layouts.class_folders import open_class_folders
from bibridge.layouts.data_files import DataFile, open_shards, open_tables
from bibridge.layouts.file_names import role_of
from bibridge.layouts.layout import Layout, layout_of
from bibridge.layouts.sidecars import group_files, has_only_other_formats, is_paired, open_sidecars
from bibridge.layouts.sides import Sides
from bibridge.runtime.errors import BibridgeError, some_of, warn

_DATA_SUFFIX = re.compile(r"\.([ct]sv|jsonl|ndjson|parquet|xlsx?|ods|zip|arrow|tar|tgz)", re.IGNORECASE)
# Best first. Each of kohya's tools adds to the file of the one before it.
_USUAL_TABLES = ("metadata", "flickr0k.token", "meta_lat", "meta_clean", "meta_cap_dd", "meta_cap")
_COCO_WITHOUT_CAPTIONS = re.compile(r"(instances|person_keypoints|panoptic|stuff|image_info)_.*\.json")


class _DataFiles:
    """Files by what they hold."""

    def __init__(self, paths: Iterable[Path], sides: Sides) -> None:
        self.sides = sides
        self.shards: dict[type[Layout], list[Path]] = defaultdict(list)
        self.tables: dict[Path, type[Layout]] = {}
        self.refused: dict[Path, BibridgeError] = {}
        for path in paths:
            try:
                if (layout := layout_of(path, sides)).streamed:
                    self.shards[layout].append(path)
                else:
                    self.tables[path] = layout
            except BibridgeError as error:
                self.refused[path] = error

    def open_shards(self, name: str, root: Path) -> PairSource | None:
        """Those of the layout that has the most bytes."""
        if not self.shards:
            return None
        layout = max(self.shards, key=lambda each: sum(path.stat().st_size for path in self.shards[each]))
        paths = self.shards[layout]
        unread = [path.name for other, own in self.shards.items() if other is not layout for path in own]
        self.warn_of_unread(name, f"its {layout.format} shards", unread, paths)
        return open_shards(name, root, layout(paths, self.sides))

    def read_tables(self, root: Path, paths: Sequence[Path]) -> list[DataFile]:
        """Those that list pairs. The others join `refused`."""
        tables, texts = [], [path for path in paths if self.tables[path].is_text]
        self.sides.decoder.choose_from(lambda: map(Path.read_bytes, texts))
        for path in paths:
            try:
                tables.append(DataFile.table(self.tables[path], path, root, self.sides))
            except BibridgeError as error:
                self.refused[path] = error
        return tables

    def warn_of_unread(self, name: str, by: str, unread: list[str], read: Iterable[Path] = ()) -> None:
        if unread:
            warn(f"Reading {name} by {by}, so these are not read: {some_of(unread)}.")
        suffixes = {path.suffix.lower() for path in read} - {".txt", ".json"}
        for path, error in self.refused.items():
            if path.suffix.lower() in suffixes:
                warn(f"Not read: {error}")


def open_files(name: str, root: Path, paths: Sequence[Path], sides: Sides) -> PairSource:
    """The user named each of them."""
    files = _DataFiles(paths, sides)
    if shards := files.open_shards(name, root):
        return shards
    tables = files.read_tables(root, list(files.tables))
    for error in files.refused.values():
        raise error
    return open_tables(name, tables)


def open_folder(name: str, root: Path, sides: Sides) -> PairSource:
    """By its tables, or else its sidecar files, its shards, or the names of its folders."""
    names, is_own = list_files(root), sides.files.is_file
    loose = list(filter(is_own, list_files(sides.root) if sides.root else names))
    others = [file for file in names if not is_own(file)]
    has_partners = sides.inline and any(role_of(file, sides) in ("second", "json") for file in others)
    samples = group_files(root, sorted(loose + others), sides) if has_partners else []
    sidecars = {each.name for sample in filter(is_paired, samples) for each in sample if each.is_partner}
    texts = sorted(sidecar for sidecar in sidecars if not sidecar.endswith(".json"))
    files = _DataFiles(filter(Path.is_file, (root / file for file in others if file not in sidecars)), sides)
    shard_names = [path.name for paths in files.shards.values() for path in paths]

    likely = [
        path
        for path, layout in files.tables.items()
        if path.suffix.lower() in layout.suffixes and not _COCO_WITHOUT_CAPTIONS.fullmatch(path.name)
    ]
    # Without loose files, tables beside shards only describe them.
    tables = files.read_tables(root, likely) if loose or not files.shards else []
    sure = [table for table in tables if not table.columns.tentative]
    if tables := sure if sure or texts else tables:
        source = open_tables(name, _one_for_each_split(tables, root), loose)
        if not (files.shards or sidecars) or next(source.entries(), None):
            files.warn_of_unread(name, "its table", shard_names + texts, (table.path for table in tables))
            return source
    if sidecars:
        files.warn_of_unread(name, f"its {sides.second.modality.noun} files", shard_names)
        listing = {table.name for table in tables}
        return open_sidecars(name, root, [each for each in samples if each[0].name not in listing], sides)
    if shards := files.open_shards(name, root):
        return shards
    if any(map(has_only_other_formats, samples)):  # Each is then skipped for that reason.
        return open_sidecars(name, root, samples, sides)
    # A table that could not be read is a mistake to report, and no reason to fall back on the folders' names.
    if files.refused and any(_is_meant(likeliest := max(files.refused, key=_is_meant))):
        raise files.refused[likeliest]
    if sides.inline and (classes := open_class_folders(name, sides.root or root, loose, sides)):
        return classes
    raise _nothing_found(name, len(loose), others, sides)


def _one_for_each_split(tables: list[DataFile], root: Path) -> list[DataFile]:
    """Tables for different folders or splits add up, as do numbered ones. Others may be rival versions."""
    groups: dict[object, dict[str, list[DataFile]]] = defaultdict(lambda: defaultdict(list))
    for table in tables:
        place = (table.path.parent, split_of_data_file(table.name))
        groups[place][re.sub(r"\d+", "0", table.path.name.lower())].append(table)
    chosen = []
    for rivals in groups.values():
        usual = [key for stem in _USUAL_TABLES for key in rivals if key.rpartition(".")[0] == stem]
        names = {key: some_of((table.path.name for table in rivals[key]), 2) for key in rivals}
        if len(rivals) > 1 and not usual:
            raise BibridgeError(f"{root} holds several tables of pairs: {some_of(names.values())}. Name one.")
        best = (usual or list(rivals))[0]
        if others := [names[key] for key in rivals if key != best]:
            warn(f"Reading {names[best]} in {root}, and not {some_of(others)}. Name another to read it.")
        chosen += rivals[best]
    return chosen


def _is_meant(path: Path) -> tuple[bool, bool]:
    return path.stem.lower() in ("metadata", "captions"), bool(_DATA_SUFFIX.fullmatch(path.suffix))


def _nothing_found(name: str, loose: int, others: list[str], sides: Sides) -> BibridgeError:
    first, second = (side.modality.noun for side in sides.both)
    if sides.inline:
        lack, forms = f"{second}s", "a .txt file of the same name beside each, a folder for each class"
    else:
        lack, forms = "partners", f"two folders as {sides.first.flag} and {sides.second.flag}"
    found = f"{loose:,} {first}s but no {lack} for them" if loose else f"no {first}s"
    return BibridgeError(
        f"No pairs in {name}: found {found}" + (f" (other files: {some_of(others)})" if others else "") + ". "
        f"Expected {first}s with a table such as metadata.csv, {forms}, WebDataset tars, or Parquet files."
    )

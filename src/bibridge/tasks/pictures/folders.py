"""Pairs in folders: two that are paired by name, or one of files that hold both sides, as pix2pix has them."""

import unicodedata
from collections import defaultdict
from functools import partial
from pathlib import Path

from bibridge.data.folders import list_files
from bibridge.data.sources import Skip
from bibridge.data.split_names import split_of_folders
from bibridge.modalities.picture.files import UnreadableImage, find_images, open_as_stored
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.tasks.captions.readers.fingerprints import fingerprint
from bibridge.tasks.captions.readers.records import printable
from bibridge.tasks.pictures.entries import NO_PARTNER, UNEQUAL_SIZES, Entry, PicturePairs, Pictures

_AMBIGUOUS = "ambiguous name"


def open_two_folders(first: Path, second: Path) -> PicturePairs:
    """Names are compared below each folder, without their extensions or letter case."""
    folders = first, second
    sides = _by_stem(first), _by_stem(second)
    if first.samefile(second):
        raise BibridgeError(f"The source and the target are both {first}. Give two folders.")
    pairs, skips = [], []
    for stem in sorted(sides[0].keys() | sides[1].keys()):
        names = [side.get(stem, []) for side in sides]
        if len(names[0]) == len(names[1]) == 1:
            pairs.append((names[0][0], names[1][0]))
        elif sorted(names[0]) == sorted(names[1]):
            pairs += [(name, name) for name in names[0]]
        else:
            reason = _AMBIGUOUS if all(names) else NO_PARTNER
            skips += [
                Skip(printable(str(folder / name)), reason)
                for folder, own in zip(folders, names, strict=True)
                for name in own
            ]
    if not pairs:
        ours, theirs = (some_of((own[0] for own in side.values()), 3) for side in sides)
        raise BibridgeError(
            f"No picture in {first} has a partner of the same name in {second}. The first has {ours}, and the "
            f"second has {theirs}. Give the two sides of a pair one name, or list them in a table."
        )

    def read() -> list[Entry | Skip]:
        return skips + [
            Entry(
                printable(str(first / one)),
                split_of_folders(one),
                partial(_both, first / one, second / other),
            )
            for one, other in pairs
        ]

    def digest() -> str:
        return fingerprint(
            pairs, [folder / name for pair in pairs for folder, name in zip(folders, pair, strict=True)]
        )

    names_of_sides = (first.absolute().name, second.absolute().name)
    return PicturePairs(" and ".join(names_of_sides), "two folders", names_of_sides, read, digest)


def open_side_by_side(folder: Path) -> PicturePairs:
    names = pictures_in(folder)

    def read() -> list[Entry | Skip]:
        return [
            Entry(printable(str(folder / name)), split_of_folders(name), partial(_halves, folder / name))
            for name in names
        ]

    digest = partial(fingerprint, names, [folder / name for name in names])
    return PicturePairs(str(folder), "side by side", ("left", "right"), read, digest)


def pictures_in(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise BibridgeError(
            f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}. Name a folder of pictures."
        )
    if not (names := [path.relative_to(folder).as_posix() for path in find_images(folder)]):
        files = list_files(folder)
        raise BibridgeError(
            f"There are no pictures in {folder}"
            + (f", only {some_of(files)}." if files else ". It is empty.")
        )
    return names


def _by_stem(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name in pictures_in(folder):
        names[unicodedata.normalize("NFC", name.rpartition(".")[0]).casefold()].append(name)
    return names


def _both(first: Path, second: Path) -> Pictures:
    return open_as_stored(first), open_as_stored(second)


def _halves(path: Path) -> Pictures:
    both = open_as_stored(path)
    half, odd = divmod(both.width, 2)
    if odd:
        raise UnreadableImage(UNEQUAL_SIZES, f"a width of {both.width} has no two equal halves", str(path))
    return both.crop((0, 0, half, both.height)), both.crop((half, 0, both.width, both.height))

"""Both sides in files: two folders that are paired by name, or one of files that hold both, as pix2pix has them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bibridge.data.folders import list_files
from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import split_of_folders
from bibridge.layouts import skips
from bibridge.layouts.entries import in_parts
from bibridge.layouts.file_names import comparable
from bibridge.layouts.fingerprints import fingerprint
from bibridge.layouts.sides import Entry, FileModality, Sides
from bibridge.runtime.errors import BibridgeError, some_of, warn

_WORD = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_NAMES_TRIED = 500


def open_two_folders(first: Path, second: Path, sides: Sides) -> PairSource:
    folders = first, second
    names = [files_in(folder, sides.files) for folder in folders]
    if first.samefile(second):
        raise BibridgeError(f"Both sides are the folder {first}. Give two folders.")
    pairs, unpaired = paired_names(*names)
    if not pairs:
        raise BibridgeError(
            f"No {sides.files.noun} in {first} has a partner of the same name in {second}. The first has "
            f"{some_of(names[0], 3)}, and the second has {some_of(names[1], 3)}. Give the two sides of a pair "
            "one name, or list them in a table."
        )
    lost = [Skip(skips.printable(str(folders[side] / name)), why) for side, name, why in unpaired]
    entries = [_entry(sides, one, first / one, second / other) for one, other in pairs]
    digest = partial(fingerprint, pairs, [path for entry in entries for path in entry.contents])
    own_names = first.absolute().name, second.absolute().name
    return PairSource(" and ".join(own_names), "two folders", in_parts([*lost, *entries]), digest, own_names)


def open_side_by_side(folder: Path, sides: Sides) -> PairSource:
    """Each entry has one content, which the task cuts in two."""
    names = files_in(folder, sides.files)
    entries = [_entry(sides, name, folder / name) for name in names]
    digest = partial(fingerprint, names, [folder / name for name in names])
    return PairSource(str(folder), "side by side", in_parts(entries), digest, ("left", "right"))


def _entry(sides: Sides, name: str, *paths: Path) -> Entry:
    return sides.entry(skips.printable(str(paths[0])), split_of_folders(name), paths, (), sides)


def files_in(folder: Path, modality: FileModality) -> list[str]:
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise BibridgeError(f"{folder} {problem}. Name a folder of {modality.noun}s.")
    files = list_files(folder)
    if not (names := list(filter(modality.is_file, files))):
        found = f", only {some_of(files)}." if files else ". It is empty."
        raise BibridgeError(f"There are no {modality.noun}s in {folder}{found}")
    stems = {name.rpartition(".")[0] for name in names}  # A raw file beside its JPEG is no loss.
    unknown = filter(modality.may_be_file, files)
    if others := [name for name in unknown if name.rpartition(".")[0] not in stems]:
        warn(f"{folder}: left out {some_of(others)}, as no such format is read. Export them as PNG.")
    return names


def paired_names(
    first: Sequence[str], second: Sequence[str]
) -> tuple[list[tuple[str, str]], list[tuple[int, str, str]]]:
    """The pairs, and the side, the name and the reason of each file that is in none.

    Extensions and letter case do not count. Where that pairs too few, neither do a beginning and an ending that
    most names of a side share, as in 7_input.png and 7_gt.png.
    """
    stems = [[comparable(name.rpartition(".")[0]) for name in names] for names in (first, second)]
    if 2 * len(set(stems[0]) & set(stems[1])) <= min(map(len, map(set, stems))):
        stems = _without_affixes(*stems)
    by_stem: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((first, second)):
        for stem, name in zip(stems[side], names, strict=True):
            by_stem[stem][side].append(name)
    pairs, unpaired = list[tuple[str, str]](), []
    for _, (ours, theirs) in sorted(by_stem.items()):
        if len(ours) == len(theirs) == 1 or sorted(ours) == sorted(theirs):
            pairs += zip(ours, theirs, strict=True)
        else:
            reason = skips.AMBIGUOUS_NAME if ours and theirs else skips.NO_PARTNER
            unpaired += [(side, name, reason) for side, own in enumerate((ours, theirs)) for name in own]
    return pairs, unpaired


def _without_affixes(first: list[str], second: list[str]) -> list[list[str]]:
    """Less the shortest affixes that give the most of them a partner."""
    tried = first[:: -(-len(first) // _NAMES_TRIED)]
    candidates = {affixes: set(_stripped(tried, *affixes)) for affixes in _affixes(first)}
    fits = {}
    for theirs in _affixes(second):
        offered = set(_stripped(second, *theirs))
        for ours, stems in candidates.items():
            fits[ours, theirs] = len(stems & offered), -len("".join(ours + theirs))
    ours, theirs = max(fits, key=fits.__getitem__)
    return [_stripped(first, *ours), _stripped(second, *theirs)]


def _affixes(stems: list[str]) -> list[tuple[str, str]]:
    """Each beginning with each ending that most of them share. A number is never cut, so 10 is not taken for 1."""
    words = [_WORD.findall(stem.rpartition("/")[2]) for stem in stems[:: -(-len(stems) // _NAMES_TRIED)]]
    starts = Counter("".join(own[:length]) for own in words for length in range(len(own)))
    ends = Counter("".join(own[start:]) for own in words for start in range(1, len(own) + 1))
    return [
        (start, end)
        for start, with_start in starts.items()
        if 2 * with_start > len(words) and not start[-1:].isdigit()
        for end, with_end in ends.items()
        if 2 * with_end > len(words) and not end[:1].isdigit()
    ] or [("", "")]


def _stripped(stems: list[str], start: str, end: str) -> list[str]:
    parts = (stem.rpartition("/") for stem in stems)
    return [top + slash + (file.removeprefix(start).removesuffix(end) or file) for top, slash, file in parts]

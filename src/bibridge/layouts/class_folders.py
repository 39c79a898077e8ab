"""Files that are sorted into a folder for each class, whose name is their inline side."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import split_of_folders
from bibridge.layouts import skips
from bibridge.layouts.entries import in_parts
from bibridge.layouts.file_names import is_companion, is_role_folder
from bibridge.layouts.fingerprints import fingerprint
from bibridge.layouts.sides import Entry, Sides
from bibridge.layouts.two_folders import paired_names
from bibridge.runtime.errors import BibridgeError, some_of, warn

_NAME_OF_A_SIDE = re.compile(
    r"(train|val|test)? ?[abxy]|(in|out)puts?|sources?|targets?|gt|ground ?truth|[lh][rq]|noisy|clean|before|after",
    re.IGNORECASE,
)


def open_class_folders(name: str, root: Path, files: Sequence[str], sides: Sides) -> PairSource | None:
    """None unless most of the files lie in two or more such folders."""
    classes = {file: own for file in files if (own := _class_of(file))}
    names = sorted(set(classes.values()))
    if len(names) < 2 or 2 * len(classes) <= len(files):
        return None
    as_sides = "If they are the two sides of pairs, name them with --source and --target."
    if len(names) == 2 and any(map(_NAME_OF_A_SIDE.fullmatch, names)):
        members = ([file.rpartition("/")[2] for file in classes if classes[file] == own] for own in names)
        if 4 * len(paired_names(*members)[0]) > len(classes):
            raise BibridgeError(
                f"The files of {' and '.join(names)} in {name} have the same names. {as_sides} "
                "If they are classes, give the folders the names of those."
            )
    warn(
        f"{name} has no {sides.second.modality.noun}s, so its {len(names):,} folders are read as classes: "
        f"{some_of(names)}." + f" {as_sides}" * (len(names) == 2)
    )
    spare = skips.COMPANION.format(sides.files.noun)
    things: list[Entry | Skip] = [
        sides.entry(skips.printable(file), split_of_folders(file), (root / file,), (classes[file],), sides)
        if file in classes
        else Skip(skips.printable(file), spare if is_companion(file) else sides.lacking(1))
        for file in files
    ]
    digest = partial(fingerprint, list(classes), [root / file for file in classes])
    return PairSource(name, "folders of classes", in_parts(things), digest)


def class_name(name: str) -> str:
    return name.replace("_", " ")


def _class_of(file: str) -> str:
    """The folders of train/dogs/images/1.jpg that name neither a split nor a role."""
    folders = () if is_companion(file) else PurePosixPath(file).parent.parts
    own = (folder for folder in folders if not (split_of_folders(f"{folder}/") or is_role_folder(folder)))
    return class_name(skips.printable(" ".join(own))).strip()

"""Images without captions, sorted into a folder for each class."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import split_of_folders
from bibridge.modalities.picture.files import open_image
from bibridge.runtime.errors import some_of, warn
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.file_names import is_companion, is_role_folder
from bibridge.tasks.captions.readers.fingerprints import fingerprint
from bibridge.tasks.captions.readers.python_rows import class_caption
from bibridge.tasks.captions.readers.records import in_parts, printable


def open_class_folders(name: str, root: Path, images: Sequence[str]) -> PairSource | None:
    """None unless most of the images lie in two or more such folders."""
    classes = {image: own for image in images if (own := _class_of(image))}
    names = sorted(set(classes.values()))
    if len(names) < 2 or 2 * len(classes) <= len(images):
        return None
    as_sides = " If they are the two sides of paired pictures, name them with --source and --target."
    warn(
        f"{name} has no captions, so its {len(names):,} folders are read as classes: {some_of(names)}."
        + as_sides * (len(names) == 2)
    )
    things: list[Entry | Skip] = [
        Entry(printable(image), (classes[image],), split_of_folders(image), partial(open_image, root / image))
        if image in classes
        else Skip(printable(image), reasons.COMPANION if is_companion(image) else reasons.NO_CAPTION)
        for image in images
    ]
    digest = partial(fingerprint, list(classes), [root / image for image in classes])
    return PairSource(name, "folders of classes", in_parts(things), digest)


def _class_of(image: str) -> str:
    """The folders of train/dogs/images/1.jpg that name neither a split nor a role."""
    folders = () if is_companion(image) else PurePosixPath(image).parent.parts
    own = (folder for folder in folders if not (split_of_folders(f"{folder}/") or is_role_folder(folder)))
    return class_caption(printable(" ".join(own))).strip()

"""Which side of a split an image is on. It depends on the name alone, so it needs no pass over the data."""

import hashlib

from bibridge.data.sources import Split
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.entries import Entry


def lot(item: str, purpose: str) -> float:
    """A number in [0, 1) that is fixed for the item, and uniform over items."""
    digest = hashlib.blake2b(f"{purpose}:{item}".encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def split_of(entry: Entry, validation_share: float) -> Split:
    """The data's own split, with `validation_share` of the training images held out."""
    if entry.split in ("validation", "test"):
        return entry.split
    return "validation" if lot(entry.item, "validation") < validation_share else "train"


def require_training_rows(name: str, count: int) -> None:
    if not count:
        raise BibridgeError(
            f"{name} has no training rows: every split is test or validation. To train on it, change the split "
            "column, or the name of the file or folder that says so, such as val or test."
        )

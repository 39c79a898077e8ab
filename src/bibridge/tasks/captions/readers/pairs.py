"""Pairs one by one, and the check that enough of the data could be read."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from PIL import Image

from bibridge.data.sources import PairSource, Skip, Split
from bibridge.modalities.picture.files import UnreadableImage
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.tasks.captions.readers.detect import open_source
from bibridge.tasks.captions.readers.reasons import CURES, NOT_LOST


@dataclass(frozen=True)
class Pair:
    image: Image.Image
    """Upright RGB at full size."""
    text: str
    split: Split | None
    item: str


def read_pairs(
    data: Any,
    *,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
) -> Iterator[Pair]:
    """Iterate over captioned images, with one pair for each caption. Warns of each row that it skips.

    Raises `BibridgeError` at once if the data cannot be opened or holds no pairs.
    """
    pairs = _pairs(
        open_source(
            data, image_column=image_column, text_column=text_column, image_root=image_root, encoding=encoding
        )
    )
    return chain([next(pairs)], pairs)


def require_enough(source: PairSource, pairs: int, skipped: Mapping[str, int]) -> None:
    """Raise if there are no pairs, or if more were lost than read. `skipped` has counts by reason."""
    lost = Counter({reason: count for reason, count in skipped.items() if reason not in NOT_LOST})
    counts = +lost if pairs else +lost or +Counter(skipped)
    if pairs and counts.total() <= pairs:
        return
    if not counts:
        raise BibridgeError(
            f"No pairs in {source.name} (read as {source.format}): it has no rows. "
            "Expected images with captions."
        )
    problem = f"Over half of {source.name} is unusable" if pairs else f"No pairs in {source.name}"
    tally = ", ".join(f"{reason}: {count:,}" for reason, count in counts.most_common())
    cure = CURES.get(counts.most_common(1)[0][0], "Expected a readable image and a caption in each row.")
    raise BibridgeError(
        f"{problem} (read as {source.format}): found {pairs:,} pair{'s' * (pairs != 1)} and skipped "
        f"{counts.total():,} ({tally}). {cure}"
    )


def _pairs(source: PairSource) -> Iterator[Pair]:
    found = False
    skipped: Counter[str] = Counter()

    def report(skip: Skip, lost: int = 1) -> None:
        skipped[skip.reason] += lost
        warn(f"Skipped {skip.item}: {skip.reason}" + (f" ({skip.detail})." if skip.detail else "."))

    for entry in source.read():
        if isinstance(entry, Skip):
            report(entry)
            continue
        try:
            image = entry.load()
        except UnreadableImage as error:
            report(Skip(entry.item, error.reason, error.detail), len(entry.captions))
            continue
        found = True
        for number, caption in enumerate(entry.captions, start=1):
            # Each pair has its own image, so that changing one in place leaves the others alone.
            yield Pair(
                image if number == len(entry.captions) else image.copy(), caption, entry.split, entry.item
            )
    if not found:
        require_enough(source, 0, skipped)

"""Opening captioned images, reading them one by one, and the check that enough of them could be read."""

import io
import lzma
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import parse_table
from bibridge.data.sources import PairSource, Part, Skip, Split
from bibridge.data.split_names import parse_split
from bibridge.layouts import skips
from bibridge.layouts.fingerprints import fingerprint
from bibridge.layouts.opening import expanded, open_pairs
from bibridge.layouts.sides import Side, Sides, is_path
from bibridge.modalities.picture import picture
from bibridge.modalities.picture.field import PictureField
from bibridge.modalities.picture.files import open_image
from bibridge.modalities.text import field as text
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.tasks.captions.entries import Entry

BUILT_IN_EMOJI = "builtin:emoji"
"""Means the built-in data even where a file or folder is called emoji."""
_EMOJI_FILES = [Path(__file__).with_name("emoji") / name for name in ("images.npy.xz", "metadata.csv")]

# These pictures were never meant as pairs, so no number of them makes the data unusable.
_NOT_LOST = ("image has no caption in the table", skips.COMPANION.format("image"))
_CURES = {
    "image has no caption": (
        "Expected a caption for each image: a row in a table such as metadata.csv (columns file_name and "
        "text), or a .txt, .caption or .json file with the image's name. Tables inside tars are not read. "
        "In a tar, --text-column names the field that holds the captions."
    ),
    "caption has no image": "Expected an image for each caption. --image-column names their column or field.",
    text.EMPTY_CAPTION: "Expected some text for each image. --text-column names the column that holds it.",
    text.NOT_TEXT: "Expected text or a list of texts. --text-column names its column, and --encoding its encoding.",
    skips.MISSING_FILE: "Expected the named images near the table. If they are elsewhere, give --image-root.",
    skips.AMBIGUOUS_NAME: "Expected names that lead to one file each. Add their folders, or give --image-root.",
    skips.LINK.format(
        "image"
    ): "Expected files, and links are never fetched. Download them first, as img2dataset does.",
    skips.UNKNOWN_SPLIT: "Expected train, validation or test as the split. Change the values or rename the column.",
    skips.MALFORMED_ROW: "Expected an image and a caption in each row. Quote the cells that hold the separator.",
    skips.DAMAGED_TAR: "Expected whole tars. Copy or download them again.",
    skips.DAMAGED_PARQUET: "Expected whole Parquet files. Copy or download them again.",
    picture.CORRUPT_IMAGE: "Expected whole JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF files.",
    picture.UNSUPPORTED_IMAGE: "Export the images as JPEG or PNG.",
    picture.TOO_MANY_PIXELS: "Scale the images down.",
}


@dataclass(frozen=True)
class Pair:
    image: Image.Image
    """Upright RGB at full size."""
    text: str
    split: Split | None
    item: str


def caption_sides(
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
) -> Sides:
    image = Side(PictureField("image", open_image), "image", "--image-column", image_column)
    caption = Side(text.CaptionField(), "text", "--text-column", text_column)
    return Sides(image, caption, Entry, Decoder(encoding), expanded(image_root) if image_root else None)


def open_source(data: Any, **options: Any) -> PairSource[Entry]:
    """Pass the user's own string: `Path` drops the "./" that tells a folder called emoji from ours."""
    sides, name = caption_sides(**options), str(data) if is_path(data) else None
    if name == BUILT_IN_EMOJI or (name == "emoji" and not Path(name).exists()):
        parts = [Part("emoji", partial(_emoji, sides))]
        return PairSource("emoji", "built-in", parts, partial(fingerprint, (), _EMOJI_FILES))
    if isinstance(data, str) and data == "emoji":
        raise BibridgeError(
            f"emoji could mean the built-in data or {Path(data).absolute()}. Write {BUILT_IN_EMOJI} for the first, "
            "or ./emoji for the second."
        )
    return open_pairs(data, sides)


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
    lost = Counter({reason: count for reason, count in skipped.items() if reason not in _NOT_LOST})
    counts = +lost if pairs else +lost or +Counter(skipped)
    if pairs and counts.total() <= pairs:
        return
    if not counts:
        raise BibridgeError(f"No pairs in {source.name} (read as {source.format}): it has no rows.")
    problem = f"Over half of {source.name} is unusable" if pairs else f"No pairs in {source.name}"
    tally = ", ".join(f"{reason}: {count:,}" for reason, count in counts.most_common())
    cure = _CURES.get(counts.most_common(1)[0][0], "Expected a readable image and a caption in each row.")
    raise BibridgeError(
        f"{problem} (read as {source.format}): found {pairs:,} pair{'s' * (pairs != 1)} and skipped "
        f"{counts.total():,} ({tally}). {cure}"
    )


def require_training_rows(name: str, count: int) -> None:
    if not count:
        raise BibridgeError(
            f"{name} has no training rows: every split is test or validation. To train on it, change the split "
            "column, or the name of the file or folder that says so, such as val or test."
        )


def _emoji(sides: Sides) -> Iterator[Entry]:
    pictures, table = _EMOJI_FILES
    images = np.load(io.BytesIO(lzma.decompress(pictures.read_bytes())), allow_pickle=False)
    for pixels, row in zip(images, parse_table(table.read_text("utf-8"), str(table)).body(), strict=True):
        name, caption, split = row.cells
        yield Entry(name, parse_split(split), (pixels,), (caption,), sides)


def _pairs(source: PairSource[Entry]) -> Iterator[Pair]:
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
        except picture.UnreadableImage as error:
            report(Skip(entry.item, error.reason, error.detail), entry.pairs)
            continue
        found = True
        for number, caption in enumerate(entry.captions, start=1):
            # Each pair has its own image, so that changing one in place leaves the others alone.
            yield Pair(image if number == entry.pairs else image.copy(), caption, entry.split, entry.item)
    if not found:
        require_enough(source, 0, skipped)

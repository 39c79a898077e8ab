"""The built-in emoji: one array of pictures, and a table in the same order."""

import io
import lzma
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bibridge.data.delimited import parse_table
from bibridge.data.sources import PairSource, Part
from bibridge.data.split_names import parse_split
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers.fingerprints import fingerprint

BUILT_IN_EMOJI = "builtin:emoji"
"""Means the built-in data even where a file or folder is called emoji."""

_FOLDER = Path(__file__).parents[1] / "emoji"
_IMAGES, _TABLE = _FOLDER / "images.npy.xz", _FOLDER / "metadata.csv"


def open_emoji() -> PairSource:
    return PairSource(
        "emoji", "built-in", [Part("emoji", _read)], partial(fingerprint, (), [_IMAGES, _TABLE])
    )


def _read() -> Iterator[Entry]:
    images = np.load(io.BytesIO(lzma.decompress(_IMAGES.read_bytes())), allow_pickle=False)
    table = parse_table(_TABLE.read_text(encoding="utf-8"), str(_TABLE))
    for pixels, row in zip(images, table.body(), strict=True):
        name, caption, split = row.cells
        yield Entry(name, (caption,), parse_split(split), partial(Image.fromarray, pixels))

"""Images and captions that other models made (Table 2), matched to the data's rows by name."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import parse_table, unguarded, write_rows
from bibridge.data.folders import list_files
from bibridge.modalities.picture.files import is_image_name, open_image, to_square
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import filling
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.scoring.rows import Selection, readable_chunks

T = TypeVar("T")

_NAME_COLUMNS, _CAPTION_COLUMNS = ("name", "file_name", "image"), ("caption", "text", "prompt")


def row_name(item: str) -> str:
    """A row's name as one safe file name, without the suffix of its image."""
    stem = item.rpartition(".")[0] if is_image_name(item) else item
    return re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", stem))


def export_rows(selection: Selection, samples: int, size: int, folder: Path) -> int:
    """Write prompts.csv and images/ for other models to work from. Returns the number of rows."""
    prompts: list[tuple[str, str]] = []
    with filling(folder) as scratch:
        (scratch / "images").mkdir(parents=True)
        for entries, squares in readable_chunks(selection.entries(), size, samples):
            for entry, square in zip(entries, squares, strict=True):
                Image.fromarray(square).save(scratch / "images" / f"{row_name(entry.item)}.png")
                prompts.append((entry.item, entry.captions[0]))
        with (scratch / "prompts.csv").open("w", newline="", encoding="utf-8") as file:
            write_rows(file, [("name", "prompt"), *_by_name(prompts, selection.source.name).items()])
    return len(prompts)


class OutsideSamples:
    def __init__(self, images: Path | None, captions: Path | None, encoding: str | None = None) -> None:
        self.images = None if images is None else _list_images(images)
        self.captions = None if captions is None else _read_captions(captions, encoding)
        self.unmatched: list[str] = []

    def matched(self, selection: Selection) -> Iterator[Entry]:
        """The entries that have every kind of sample that was given. The others are noted as unmatched."""
        given = [samples for samples in (self.images, self.captions) if samples is not None]
        seen: dict[str, str] = {}
        for entry in selection.entries():
            if all((name := row_name(entry.item)) in samples for samples in given):
                if name in seen:
                    raise _same_name(seen[name], entry.item, selection.source.name)
                seen[name] = entry.item
                yield entry
            else:
                self.unmatched.append(row_name(entry.item))

    def squares(self, items: Iterable[str], size: int) -> np.ndarray:
        assert self.images is not None
        return np.stack([to_square(open_image(self.images[row_name(item)]), size) for item in items])

    def texts(self, items: Iterable[str]) -> list[str]:
        assert self.captions is not None
        return [self.captions[row_name(item)] for item in items]


def _list_images(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise BibridgeError(f"{folder} is not a folder. Give --images a folder with one image for each row.")
    return _by_name(
        ((name, folder / name) for name in list_files(folder) if is_image_name(name)), str(folder)
    )


def _read_captions(path: Path, encoding: str | None) -> dict[str, str]:
    def columns(header: list[str]) -> list[int]:
        names = [cell.lower() for cell in header]
        found = [[names.index(n) for n in known if n in names] for known in (_NAME_COLUMNS, _CAPTION_COLUMNS)]
        return [places[0] for places in found] if all(found) else []

    table = parse_table(Decoder(encoding).read(path), str(path), lambda header: bool(columns(header)))
    if not (places := columns(table.header)):
        raise BibridgeError(f"{path} must be a CSV or TSV table with the columns name and caption.")
    width, pairs = len(table.header), []
    for row in table.body():
        if any(row.cells[width:]):
            raise BibridgeError(f"Line {row.line} of {path} has too many cells. Put its caption in quotes.")
        cells = row.cells + [""] * width
        pairs.append((unguarded(cells[places[0]]), unguarded(cells[places[1]])))
    return _by_name(pairs, str(path))


def _by_name(pairs: Iterable[tuple[str, T]], where: str) -> dict[str, T]:
    named: dict[str, tuple[str, T]] = {}
    for item, value in pairs:
        if (name := row_name(item)) in named:
            raise _same_name(named[name][0], item, where)
        named[name] = item, value
    return {name: value for name, (_, value) in named.items()}


def _same_name(first: str, second: str, where: str) -> BibridgeError:
    return BibridgeError(
        f"In {where}, {first!r} and {second!r} both stand for the row {row_name(first)!r}. Rename or remove one."
    )

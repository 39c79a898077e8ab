"""Pairs that are already in Python: a `datasets.Dataset`, a DataFrame, a list, a generator."""

import dataclasses
import io
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bibridge.data.sources import PairSource, Skip
from bibridge.data.split_names import split_of_data_file
from bibridge.modalities.image.files import CORRUPT_IMAGE, MISSING_FILE, UnreadableImage, open_image
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options, find_columns, require_columns
from bibridge.tasks.captions.readers.fingerprints import content_key, fingerprint
from bibridge.tasks.captions.readers.locate import is_link
from bibridge.tasks.captions.readers.records import Record, check_row, in_parts, merge, printable

Picture = Path | bytes | Image.Image


def open_objects(data: Any, options: Options) -> PairSource:
    """Goes through the data once, now. Captions stay in memory, and images stay where they are."""
    if not _is_collection(data):
        raise BibridgeError(
            f"Cannot read pairs from {type(data).__name__}. Give a path, a datasets.Dataset, or an iterable "
            "of (image, caption) pairs."
        )
    reader = _Reader(options)
    if isinstance(data, Mapping) and data and all(map(_holds_rows, data.values())):  # A DatasetDict.
        records = [record for split, rows in data.items() for record in reader.records(rows, str(split))]
    else:
        records = list(reader.records(data, None))
    identities = {record.item: record.identity for record in records if isinstance(record, Record)}
    things = list(merge(records))

    def digest() -> str:
        entries = [(entry, identities[entry.item]) for entry in things if isinstance(entry, Entry)]
        facts = ((e.captions, e.split, key.hex() if isinstance(key, bytes) else None) for e, key in entries)
        return fingerprint(facts, [key for _, key in entries if isinstance(key, Path)])

    return PairSource(f"the {type(data).__name__}", "Python objects", in_parts(things), digest)


class _Reader:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._spool: _Spool | None = None

    def records(self, data: Any, split_name: str | None) -> Iterator[Record | Skip]:
        default_split = None
        is_dataset = hasattr(data, "column_names") and hasattr(data, "features")
        if is_dataset:
            default_split = split_of_data_file(str(getattr(data, "split", None) or ""))
            data = self._without_decoding(data)
        elif hasattr(data, "to_dict") and hasattr(data, "columns"):
            data = data.to_dict("records")
        elif isinstance(data, Mapping):
            data = self._mapping_rows(data)
        for index, row in enumerate(_iterate(data)):
            item = f"{split_name or ''} row {index}".strip()
            if (values := self._values(row, is_first=not index)) is None:
                yield Skip(item, reasons.MALFORMED_ROW, f"expected a pair, not {type(row).__name__}")
                continue
            image, captions, split = values
            if isinstance(image, str | os.PathLike):
                item += f" ({printable(Path(image).name)})"
            captions, split, skips = check_row(
                item, captions, split_name or split, default_split, self._options.decoder
            )
            yield from skips
            try:
                picture = self._picture(image)
                identity = _identity(picture)
            except UnreadableImage as error:
                yield from [Skip(item, error.reason, error.detail)] * len(captions)
                continue
            load: Callable[[], Image.Image]
            if isinstance(picture, Path):
                load = partial(open_image, picture)
            elif isinstance(data, Sequence):
                load = partial(self._load, image)
            elif is_dataset and hasattr(data, "__len__"):
                load = partial(self._load_row, data, index)
            else:
                self._spool = self._spool or _Spool()
                load = self._spool.keep(picture)
            yield Record(item, identity, load, captions, split)

    def _mapping_rows(self, data: Mapping[Any, Any]) -> list[Any]:
        """From {"image": [...], "text": [...]}, or from {path: caption}."""
        if find_columns(tuple(data), self._options).complete and all(map(_is_collection, data.values())):
            if len({len(column) for column in data.values()}) > 1:
                raise BibridgeError("The columns differ in length. Give one value a row.")
            return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
        return list(data.items())

    def _without_decoding(self, dataset: Any) -> Any:
        """Ask a Dataset for bytes: its own decoding is slow, and one corrupt image would stop it."""
        if not dataset.column_names:  # A stream may not know its columns yet.
            return dataset
        column = find_columns(tuple(dataset.column_names), self._options).image
        feature: Any = (dataset.features or {}).get(column)
        if getattr(feature, "decode", False) is True:
            return dataset.cast_column(column, dataclasses.replace(feature, decode=False))
        return dataset

    def _values(self, row: Any, *, is_first: bool = False) -> tuple[Any, Any, Any] | None:
        """A row's image, captions and split."""
        if isinstance(row, Mapping):
            if is_first:
                require_columns(row, self._options, "The first row of the data")
            return find_columns(tuple(row), self._options).values(row)
        image = self._options.image_column or "image"
        text = self._options.text_column or ("text" if hasattr(row, "text") else "caption")
        if hasattr(row, image) and hasattr(row, text):
            return getattr(row, image), getattr(row, text), getattr(row, "split", None)
        if isinstance(row, tuple | list) and len(row) in (2, 3):
            first, second, split = (*row, None)[:3]
            is_swapped = isinstance(first, str) and isinstance(second, Image.Image | Path)
            return (second, first, split) if is_swapped else (first, second, split)
        return None

    def _picture(self, image: Any) -> Picture:
        if isinstance(image, Mapping):
            image = image.get("bytes") or image.get("path")
        if image is None:
            raise UnreadableImage(reasons.NO_IMAGE)
        if isinstance(image, str | os.PathLike):
            if is_link(str(image)):
                raise UnreadableImage(reasons.IMAGE_IS_LINK, str(image))
            path = os.path.abspath(Path(self._options.image_root or "", image))  # noqa: PTH100
            if not os.path.isfile(path):  # noqa: PTH113 - pathlib raises on a name that is too long
                raise UnreadableImage(MISSING_FILE, printable(str(image)))
            return Path(path)
        if isinstance(image, bytes | bytearray | memoryview):
            return bytes(image)
        if isinstance(image, Image.Image):
            # Reopening an untouched file spares holding all of the user's images decoded.
            is_untouched = (
                getattr(image, "tile", None) and getattr(image, "filename", "") and not image.tell()
            )
            if is_untouched and (file := Path(os.fsdecode(getattr(image, "filename", "")))).is_file():
                return file.absolute()
            return open_image(image)
        return _from_array(image)

    def _load(self, image: Any) -> Image.Image:
        return open_image(self._picture(image))

    def _load_row(self, dataset: Any, index: int) -> Image.Image:
        row = dataset[index]
        return self._load(find_columns(tuple(row), self._options).values(row)[0])


class _Spool:
    """Keeps the images of a generator in a temporary file, since parts must be readable again."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the entries do
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def keep(self, picture: bytes | Image.Image) -> Callable[[], Image.Image]:
        start = self._file.tell()
        if isinstance(picture, Image.Image):
            encoded = io.BytesIO()
            picture.save(encoded, "PNG", compress_level=1)
            picture = encoded.getvalue()
        return partial(self._load, start, self._file.write(picture))

    def _load(self, start: int, size: int) -> Image.Image:
        with self._lock:
            self._file.seek(start)
            content = self._file.read(size)
        return open_image(content)


def _from_array(image: Any) -> Image.Image:
    """Height x width, with the channels last or first, as integers or as floats from 0 to 1."""
    try:
        array = np.asarray(image)
        if array.ndim not in (2, 3) or array.dtype.kind not in "uifb":
            raise TypeError("expected a path, bytes, a PIL image or an array of pixels")
        if array.ndim == 3:
            array = array if array.shape[2] <= 4 else np.moveaxis(array, 0, 2)
            array = array[..., 0] if array.shape[2] == 1 else array
        if array.dtype == np.uint16:
            array = np.rint(array / 257).astype(np.uint8)
        elif array.dtype != np.uint8:
            top = 1 if array.dtype.kind in "fb" else 255
            if not 0 <= array.min() <= array.max() <= top:
                raise ValueError(f"expected {array.dtype} pixels from 0 to {top}")
            array = np.rint(array * (255 / top)).astype(np.uint8)
        return open_image(Image.fromarray(array))
    except (TypeError, ValueError, RuntimeError) as error:
        raise UnreadableImage(CORRUPT_IMAGE, f"{type(image).__name__}: {first_line(error)}") from error


def _identity(picture: Picture) -> Hashable:
    if isinstance(picture, Image.Image):
        return content_key(b"%d:" % picture.width + picture.tobytes())
    return content_key(picture) if isinstance(picture, bytes) else picture


def _iterate(data: Any) -> Iterable[Any]:
    return data if isinstance(data, Iterable) else (data[index] for index in range(len(data)))


def _is_collection(data: Any) -> bool:
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return (isinstance(data, Iterable) or is_indexed) and not isinstance(data, str | bytes)


def _holds_rows(value: Any) -> bool:
    """Whether a mapping's value is a whole split, and not a column or the captions of one image."""
    if isinstance(value, Sequence):
        return not value or isinstance(value[0], tuple | Mapping) or hasattr(value[0], "image")
    return _is_collection(value) and not isinstance(value, np.ndarray | Mapping)

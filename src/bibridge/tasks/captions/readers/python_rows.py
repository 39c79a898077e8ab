"""What one row of a data set in Python holds, whatever its shape."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from PIL import Image

from bibridge.modalities.picture.arrays import are_signed, from_array, is_array
from bibridge.modalities.picture.files import MISSING_FILE, UnreadableImage, open_image
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options, find_columns, require_columns
from bibridge.tasks.captions.readers.locate import is_link
from bibridge.tasks.captions.readers.records import printable

Picture = Path | bytes | Image.Image
_LABEL_COLUMNS = ("label", "labels", "class", "target", "category")


@dataclass(frozen=True)
class RowFormat:
    options: Options
    signed: bool = False
    """Whether floats run from -1 to 1."""
    classes: Sequence[str] | None = None
    """Where the captions are class numbers: the names that the data set gives them, if any."""

    @classmethod
    def of(cls, data: Any, first_row: Any, options: Options) -> Self:
        if isinstance(first_row, Mapping):
            options = with_label_column(options, tuple(first_row))
            require_columns(first_row, options, "The first row of the data")
        values = cls(options).values(first_row)
        is_labelled = values is not None and _class_number(values[1]) is not None
        return cls(options, classes=_class_names(data, options) if is_labelled else None)

    def having_seen(self, rows: Sequence[Any]) -> Self:
        images = (values[0] for values in map(self.values, rows) if values)
        return replace(self, signed=True) if not self.signed and are_signed(images) else self

    def values(self, row: Any) -> tuple[Any, Any, Any] | None:
        """A row's image, captions and split. None for what is no pair."""
        if (values := self._cells(row)) is None:
            return None
        image, captions, split = values
        if self.classes is not None and (number := _class_number(captions)) is not None:
            # A negative class marks a row without a label.
            names = self.classes[number : number + 1] or [str(number)]
            captions = None if number < 0 else class_caption(names[0])
        return image, captions, split

    def picture(self, image: Any) -> Picture:
        if isinstance(image, Mapping):
            image = image.get("bytes") or image.get("path")
        if image is None:
            raise UnreadableImage(reasons.NO_IMAGE)
        if isinstance(image, str | os.PathLike):
            if is_link(str(image)):
                raise UnreadableImage(reasons.IMAGE_IS_LINK, str(image))
            path = os.path.abspath(Path(self.options.image_root or "", image))  # noqa: PTH100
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
        return open_image(from_array(image, self.signed))

    def _cells(self, row: Any) -> tuple[Any, Any, Any] | None:
        if isinstance(row, Mapping):
            return find_columns(tuple(row), self.options).values(row)
        image = self.options.image_column or "image"
        text = self.options.text_column or ("text" if hasattr(row, "text") else "caption")
        if hasattr(row, image) and hasattr(row, text):
            return getattr(row, image), getattr(row, text), getattr(row, "split", None)
        if isinstance(row, tuple | list) and len(row) in (2, 3):
            first, second, third = row[0], row[1], row[2] if len(row) == 3 else None
            split = None if _class_number(third) is not None else third
            is_swapped = isinstance(first, str) and (
                isinstance(second, Image.Image | Path) or (is_array(second) and second.ndim > 1)
            )
            return (second, first, split) if is_swapped else (first, second, split)
        return None


def class_caption(name: str) -> str:
    return name.replace("_", " ")


def with_label_column(options: Options, names: tuple[str, ...]) -> Options:
    """Labels stand in where there are no captions."""
    if options.text_column or find_columns(names, options).texts:
        return options
    return replace(options, text_column=next((name for name in _LABEL_COLUMNS if name in names), None))


def _class_number(value: Any) -> int | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if is_array(value) and tuple(value.shape) in ((), (1,)):
        value = value.item()
    return int(value) if isinstance(value, Integral) else None


def _class_names(data: Any, options: Options) -> list[str]:
    """torchvision keeps them in `classes`, and Hugging Face in the column's feature. A subset wraps its whole."""
    features = getattr(data, "features", None)
    feature = features.get(options.text_column) if isinstance(features, Mapping) else None
    names = getattr(feature, "names", getattr(data, "classes", None))
    if names is None and hasattr(data, "dataset"):
        return _class_names(data.dataset, options)
    return list(map(str, names)) if isinstance(names, Collection) else []

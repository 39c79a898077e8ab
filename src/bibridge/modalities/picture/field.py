"""Pictures as a side of pairs: how a field of a row becomes one."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from bibridge.data.sources import Skip
from bibridge.layouts.fingerprints import content_key
from bibridge.layouts.sides import FileModality
from bibridge.modalities.picture.arrays import are_signed, from_array, is_array
from bibridge.modalities.picture.files import IMAGE_SUFFIXES, is_image_name, may_be_image, read_picture
from bibridge.modalities.picture.picture import CORRUPT_IMAGE, UNSUPPORTED_IMAGE, Picture, UnreadableImage
from bibridge.runtime.errors import refusal
from bibridge.runtime.limits import Limit


class PictureField(FileModality):
    """One serves one side of one data set."""

    suffixes, most_bytes, tar_fields = IMAGE_SUFFIXES, Limit.TAR_IMAGE.most, ("img", "image")
    columns = (
        *("image", "file_name", "image_path", "image_file", "image_filename", "image_name", "file_path"),
        *("img", "img_path", "img_name", "image_bytes", "jpg", "jpeg", "png", "webp", "path", "file"),
        *("photo", "picture", "images", "image_id", "img_id"),
    )

    def __init__(self, noun: str, opener: Callable[[Any], Any], keeps_arrays: bool = False) -> None:
        """Unless it `keeps_arrays` as they are, they must stand for 8-bit pictures."""
        self.noun, self._opener, self._keeps_arrays = noun, opener, keeps_arrays
        self._signed = False
        """Whether its arrays of floats run from -1 to 1."""

    def holds(self, content: Any) -> bool:
        if isinstance(content, bytes):
            return refusal(partial(read_picture, content)) is None
        return isinstance(content, Image.Image) or (is_array(content) and content.ndim in (2, 3, 4))

    def may_be_file(self, name: str) -> bool:
        return may_be_image(name)

    def notice(self, contents: Iterable[Any]) -> None:
        self._signed = self._signed or are_signed(contents)

    def load(self, content: Any) -> Any:
        if isinstance(content, Skip):
            raise UnreadableImage(content.reason, content.detail, content.item or f"the {self.noun}")
        is_readable = isinstance(content, str | Path | bytes | Image.Image)
        if not (is_readable or (self._keeps_arrays and is_array(content))):
            return self._opener(from_array(content, self._signed))
        try:
            return self._opener(content)
        except UnreadableImage as error:
            name = str(content) if isinstance(content, str | Path) else ""
            if error.reason != CORRUPT_IMAGE or is_image_name(name) or not may_be_image(name):
                raise
            raise UnreadableImage(UNSUPPORTED_IMAGE, "export it as JPEG or PNG", name) from error

    def identity(self, content: Any) -> Path | bytes | Skip:
        # Reopening an untouched file spares holding all of the user's images decoded.
        is_untouched = isinstance(content, Image.Image) and getattr(content, "tile", None)
        name = getattr(content, "filename", "") if is_untouched else ""
        if name and not content.tell() and (file := Path(os.fsdecode(name))).is_file():
            return file.absolute()
        try:
            image = self.load(content)
        except UnreadableImage as error:
            return Skip("", error.reason, error.detail)
        if isinstance(image, Picture):
            return content_key(image.digest())
        return content_key(b"%d:" % image.width + image.tobytes())

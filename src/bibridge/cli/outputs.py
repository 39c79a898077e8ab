"""Where pictures go, without ever replacing a file unasked."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bibridge.cli.printing import show
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import require_free, unused_path

if TYPE_CHECKING:
    from PIL import Image

_PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
_LONGEST_NAME = 48


def names_picture(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() in _PICTURE_SUFFIXES and not out.is_dir()


def check_picture_out(out: Path | None, overwrite: bool) -> None:
    """Before the work, so that none is wasted."""
    if out is None:
        return
    if names_picture(out):
        require_free(out, overwrite)
    elif out.is_file():
        raise BibridgeError(f"{out} is neither a folder nor the name of a picture, such as out.png.")


def file_stem(text: str) -> str:
    """Letters and digits only, so that no prompt can name another folder or a hidden file."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:_LONGEST_NAME].strip("-") or "image"


def write_pictures(
    images: Sequence["Image.Image"], captions: Sequence[str], out: Path | None, columns: int
) -> None:
    """Exactly the file that `out` names, as a sheet if there are several; or else a file each in a folder."""
    from bibridge.modalities.image.sheets import captioned_sheet, save_image

    if out is not None and names_picture(out):
        save_image(images[0] if len(images) == 1 else captioned_sheet(images, captions, columns), out)
        return show(out)
    for image, caption in zip(images, captions, strict=True):
        path = unused_path((out or Path()) / f"{file_stem(caption)}.png")
        save_image(image, path)
        show(path)


def write_strip_and_animation(
    images: Sequence["Image.Image"], captions: Sequence[str], out: Path | None, name: str, overwrite: bool
) -> None:
    """`out` names one of the two files, and the other goes beside it."""
    from bibridge.modalities.image.sheets import captioned_sheet, save_animation, save_image

    named = (
        out
        if out is not None and names_picture(out)
        else unused_path((out or Path()) / f"{file_stem(name)}.png")
    )
    names_animation = named.suffix.lower() == ".gif"
    other = named.with_suffix(".png" if names_animation else ".gif")
    other = other if overwrite else unused_path(other)
    strip, animation = (other, named) if names_animation else (named, other)
    save_image(captioned_sheet(images, captions, len(images)), strip)
    save_animation(images, captions, animation)
    show(strip, animation)

"""Where pictures go, without ever replacing a file unasked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from bibridge.cli.printing import show
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import (
    file_stem,
    is_one_of,
    require_folder,
    require_free,
    unused_path,
    unused_paths,
)
from bibridge.runtime.limits import Limit, require_within

if TYPE_CHECKING:
    from PIL import Image

_LIKE_A_SUFFIX = re.compile(r"\.[a-zA-Z]{3,4}")


def _picture_suffixes() -> Sequence[str]:
    from bibridge.modalities.picture.files import WRITTEN_SUFFIXES

    return WRITTEN_SUFFIXES


def names_picture(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() in _picture_suffixes() and not out.is_dir()


def check_picture_out(out: Path | None, overwrite: bool, pictures: int, *inputs: Path | str | None) -> None:
    """Before the work, so that none is wasted."""
    if out is not None and names_picture(out):
        require_free(out, overwrite, inputs)
        cure = "Ask for fewer, or name a folder with --out."
        return require_within(Limit.SHEET, f"The count of pictures for {out}", pictures, cure)
    if out is not None and not out.is_dir() and (out.exists() or _LIKE_A_SUFFIX.fullmatch(out.suffix)):
        raise BibridgeError(
            f"{out} is neither a folder nor the name of a picture. End it in {', '.join(_picture_suffixes())}, "
            "or name a folder."
        )
    require_folder(out or Path())
    warn_of_idle_overwrite(overwrite)


def check_text_out(out: Path | None, overwrite: bool) -> None:
    if out is None:
        return warn_of_idle_overwrite(overwrite)
    if names_picture(out):
        raise BibridgeError(
            f"Variations of --text are text, so --out cannot be the picture {out}. Name a .txt file."
        )
    require_free(out, overwrite)


def warn_of_idle_overwrite(overwrite: bool) -> None:
    if overwrite:
        warn("--overwrite does nothing here, since --out names no file. No file is replaced.")


def write_pictures(
    images: Iterable["Image.Image"], captions: Sequence[str], out: Path | None, columns: int
) -> None:
    """Exactly the file that `out` names, as a sheet if there are several; or else a file each, as they come."""
    from bibridge.modalities.picture.files import lossless_suffix, save_image
    from bibridge.modalities.picture.sheets import captioned_sheet

    if out is not None and names_picture(out):
        every = list(images)
        save_image(every[0] if len(every) == 1 else captioned_sheet(every, captions, columns), out)
        return show(out)

    @cache
    def free_paths(name: str) -> Iterator[Path]:
        return unused_paths((out or Path()) / name)

    for image, caption in zip(images, captions, strict=True):
        save_image(image, path := next(free_paths(file_stem(caption) + lossless_suffix(image))))
        show(path)


def write_strip_and_animation(
    images: Sequence["Image.Image"], captions: Sequence[str], out: Path | None, source: Path, overwrite: bool
) -> None:
    """`out` names one of the two files, and the other goes beside it."""
    from bibridge.modalities.picture.sheets import is_of_an_edit, save_animation, save_strip

    if out is None or not names_picture(out):
        out, overwrite = unused_path((out or Path()) / f"{file_stem(f'{source.stem} edit')}.png"), False
    names_animation = out.suffix.lower() == ".gif"
    other = out.with_suffix(".png" if names_animation else ".gif")
    # The user never named the other file, so only that of an earlier edit may be replaced.
    if not (overwrite and is_of_an_edit(other) and not is_one_of(other, [source])):
        other = unused_path(other)
    strip, animation = (other, out) if names_animation else (out, other)
    save_strip(images, captions, strip)
    save_animation(images, captions, animation)
    show(strip, animation)

"""What the name of a file says of its part in a sample."""

import re
import unicodedata
from typing import Literal

from bibridge.layouts.sides import Sides

Role = Literal["first", "second", "json", "other"]
"""A file of the last kind may be of the first side, in a format that cannot be read."""

_ROLE_SUFFIXES = {".image", ".img", ".meta", ".metadata", ".captions", ".json"}
_ROLE_FOLDERS = {"images", "image", "imgs", "img", "captions", "caption", "texts", "text", "txt", "labels"}
_NOTICE = re.compile(r"(.*/)?(readme|licen[cs]e|notice)[^/]*", re.IGNORECASE)
_COMPANION = r"(mask|cond|conditioning|control|seg|segmentation|depth|alpha|matte|canny|pose|label)"
_COMPANION_PATH = re.compile(
    rf"[-_. ]{_COMPANION}(label|map)?[-_]?\d*\.\w+$|(^|[-_/]){_COMPANION}(s|[-_]images|[-_]maps)?/",
    re.IGNORECASE,
)


def role_of(name: str, sides: Sides) -> Role | None:
    if sides.first.modality.is_file(name):
        return "first"
    if sides.second.modality.is_file(name):
        return "second"
    return "json" if name.lower().endswith(".json") else "other" if sides.files.may_be_file(name) else None


def is_notice(name: str) -> bool:
    return _NOTICE.fullmatch(name) is not None


def is_companion(name: str) -> bool:
    """Whether a file is named as masks and control images are: a-masklabel.png, a.depth.png, masks/a.png."""
    return _COMPANION_PATH.search(name) is not None


def is_role_folder(name: str) -> bool:
    return name.casefold() in _ROLE_FOLDERS


def comparable(name: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


def sample_key(name: str, sides: Sides) -> str:
    """Equal for a.jpg, A.txt, a.jpg.txt, a.caption.txt and captions/a.txt. Other dots belong to the name."""
    *folders, stem = comparable(name).rpartition(".")[0].split("/")
    while (dot := stem.rfind(".")) > 0 and (
        stem[dot:] in _ROLE_SUFFIXES or any(side.modality.is_file(stem) for side in sides.both)
    ):
        stem = stem[:dot]
    return "/".join([*(folder for folder in folders if folder not in _ROLE_FOLDERS), stem])

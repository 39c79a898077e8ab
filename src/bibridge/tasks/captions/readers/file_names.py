"""What the name of a file says of its part in a sample."""

import re
import unicodedata
from typing import Literal

from bibridge.modalities.picture.files import IMAGE_SUFFIXES, may_be_image

Kind = Literal["image", "text", "json", "other"]
"""A file of the last kind may be an image in a format that cannot be read."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(IMAGE_SUFFIXES, "image"),
    **dict.fromkeys([".txt", ".text", ".caption"], "text"),
    ".json": "json",
}
_ROLES = {".image", ".img", ".meta", ".metadata", ".captions", *_KINDS}
_ROLE_FOLDERS = {"images", "image", "imgs", "img", "captions", "caption", "texts", "text", "txt", "labels"}
_NOTICE = re.compile(r"(.*/)?(readme|licen[cs]e|notice)[^/]*", re.IGNORECASE)
_COMPANION = r"(mask|cond|conditioning|control|seg|segmentation|depth|alpha|matte|canny|pose|label)"
_COMPANION_PATH = re.compile(
    rf"[-_. ]{_COMPANION}(label|map)?[-_]?\d*\.\w+$|(^|[-_/]){_COMPANION}(s|[-_]images|[-_]maps)?/",
    re.IGNORECASE,
)


def kind_of(name: str) -> Kind | None:
    return "other" if may_be_image(name) else _KINDS.get(name[name.rfind(".") :].lower())


def is_notice(name: str) -> bool:
    return _NOTICE.fullmatch(name) is not None


def is_companion(name: str) -> bool:
    """Whether a picture is named as masks and control images are: a-masklabel.png, a.depth.png, masks/a.png."""
    return _COMPANION_PATH.search(name) is not None


def is_role_folder(name: str) -> bool:
    return name.casefold() in _ROLE_FOLDERS


def sample_key(name: str) -> str:
    """Equal for a.jpg, A.txt, a.jpg.txt, a.caption.txt and captions/a.txt. Other dots belong to the name."""
    *folders, stem = unicodedata.normalize("NFC", name).casefold().rpartition(".")[0].split("/")
    while (dot := stem.rfind(".")) > 0 and stem[dot:] in _ROLES:
        stem = stem[:dot]
    return "/".join([*(folder for folder in folders if folder not in _ROLE_FOLDERS), stem])

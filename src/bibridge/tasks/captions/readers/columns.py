"""Finding the image, caption and split columns by their usual names, or by the user's."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from bibridge.data.decoding import Decoder
from bibridge.runtime.errors import BibridgeError, did_you_mean, some_of, warn

# In order of preference, and compared without letter case, spaces or punctuation.
_IMAGE_NAMES = (
    *("image", "file_name", "image_path", "image_file", "image_filename", "image_name", "file_path", "img"),
    *(
        "img_path",
        "img_name",
        "image_bytes",
        "jpg",
        "jpeg",
        "png",
        "webp",
        "path",
        "file",
        "photo",
        "picture",
    ),
    *("images", "image_id", "img_id"),
)
_LINK_NAMES = ("url", "image_url", "link")
_MAIN_TEXT_NAMES = ("caption", "captions", "text", "prompt")
_TEXT_NAMES = (
    *_MAIN_TEXT_NAMES,
    "texts",
    "txt",
    "description",
    "sentence",
    "sentences",
    "alt_text",
    "alt",
    "comment",
)
# The captions of open_clip, Flickr30k and kohya. Other tables, such as one of credits, use these names too.
_TENTATIVE_NAMES = ("title", "raw", "tags")
_SPLIT_NAMES = ("split", "partition")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
# JSON and Python put commas between the items of a list, and NumPy puts none.
_LIST = re.compile(rf"\[\s*+(?:(?:{_STRING.pattern}|None|null|nan)[\s,]*+)*+\]")


@dataclass(frozen=True)
class Options:
    image_column: str | None = None
    text_column: str | None = None
    image_root: Path | None = None
    decoder: Decoder = field(default_factory=Decoder, compare=False)


@dataclass(frozen=True)
class Columns:
    image: str | None
    texts: tuple[str, ...]
    """Several where they are numbered, as in caption_0, caption_1."""
    split: str | None
    tentative: bool = False
    """Whether the captions are a last resort, which any others in the same folder overrule."""

    @property
    def complete(self) -> bool:
        return self.image is not None and bool(self.texts)

    def values(self, row: Mapping[Any, Any]) -> tuple[Any, Any, Any]:
        """A row's image, captions and split."""
        captions = [_as_list(row.get(name)) for name in self.texts]
        if len(captions) > 1:  # Not every image fills all the numbered columns.
            captions = [caption for caption in captions if caption not in (None, "")]
        return row.get(self.image), captions, row.get(self.split)


@lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...], options: Options) -> Columns:
    image = _pick(names, [options.image_column] if options.image_column else _IMAGE_NAMES)
    text = _pick(names, [options.text_column] if options.text_column else _TEXT_NAMES)
    texts: tuple[str, ...] = (text,) if text else ()
    if not options.text_column:
        stem = _plain(text) if text else "caption|text|sentence"
        texts += tuple(name for name in names if re.fullmatch(rf"(?:{stem})\d+", _plain(name)))
    last_resort = None if texts or options.text_column else _pick(names, _TENTATIVE_NAMES)
    return Columns(
        image, (last_resort,) if last_resort else texts, _pick(names, _SPLIT_NAMES), bool(last_resort)
    )


def require_columns(names: Iterable[str], options: Options, where: str) -> Columns:
    names = tuple(name for name in names if name != "")
    columns = find_columns(names, options)
    for found, asked, kind, usual in (
        (columns.image, options.image_column, "image", "file_name or image"),
        (columns.texts, options.text_column, "text", "text or caption"),
    ):
        if found:
            continue
        if asked:
            raise BibridgeError(f"{where} has no column {asked!r}. {did_you_mean(asked, map(str, names))}")
        if kind == "image" and _pick(names, _LINK_NAMES):
            raise BibridgeError(
                f"{where} holds links to images, and links are never fetched. Download them first, "
                "as img2dataset does, and name the folder that it writes."
            )
        raise BibridgeError(
            f"{where} has no {kind} column. Its columns are: {some_of((str(n)[:40] for n in names), 20)}. "
            f"Call it {usual}, or name it with --{kind}-column."
        )
    if not options.text_column and len(rivals := [n for n in names if _plain(n) in _MAIN_TEXT_NAMES]) > 1:
        warn(
            f"{where} has the columns {some_of(rivals)}. Reading {columns.texts[0]}; "
            "--text-column picks another."
        )
    return columns


def _as_list(cell: Any) -> Any:
    """The captions of a list that was saved as text in one cell. Any other cell stays as it is."""
    if isinstance(cell, str) and _LIST.fullmatch(cell.strip()):
        with suppress(ValueError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(string) for string in _STRING.findall(cell)]
    return cell


def _pick(names: tuple[str, ...], wanted: Iterable[str]) -> str | None:
    by_plain_name = {_plain(name): name for name in reversed(names) if _plain(name)}
    for want in wanted:
        if found := want if want in names else by_plain_name.get(_plain(want)):
            return found
    return None


@lru_cache(maxsize=4096)
def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", str(name)[:200])).casefold()

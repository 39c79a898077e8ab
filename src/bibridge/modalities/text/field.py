"""Captions as a side of pairs: turning whatever a field holds into usable texts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bibridge.data.decoding import Decoder
from bibridge.data.sources import Skip
from bibridge.layouts.sides import InlineModality
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import Limit

EMPTY_CAPTION = "empty caption"
LONG_CAPTION = "caption too long"
NOT_TEXT = "caption is not text"


class CaptionField(InlineModality):
    noun, suffixes, most_bytes = "caption", (".txt", ".text", ".caption"), Limit.CAPTION_FILE.most
    rival_columns = ("caption", "captions", "text", "prompt")
    columns = (
        *rival_columns,
        "texts",
        "txt",
        "description",
        "sentence",
        "sentences",
        "alt_text",
        "alt",
        "comment",
    )
    # Those of open_clip, Flickr30k and kohya. Other tables, such as one of credits, use these names too.
    tentative_columns = ("title", "raw", "tags")
    numbered_columns = ("caption", "text", "sentence")
    tar_fields = ("cap", "captions")

    def items(self, cell: Any, row: str, decoder: Decoder, where: str) -> tuple[list[str], list[Skip]]:
        captions, skips = [], []
        for caption in list(_flatten(cell)) or [""]:
            if isinstance(caption, bytes):
                try:
                    caption = decoder.decode(caption, f"The caption of {row}")
                except BibridgeError as error:
                    skips.append(Skip(row, NOT_TEXT, _join(where, str(error))))
                    continue
            if not isinstance(caption, str):
                skips.append(Skip(row, NOT_TEXT, _join(where, f"found {type(caption).__name__}")))
            elif not (caption := _tidy(caption)):
                skips.append(Skip(row, EMPTY_CAPTION, where))
            elif len(caption) > Limit.CAPTION.most:
                detail = f"{len(caption):,} characters, and the limit is {Limit.CAPTION.most:,}"
                skips.append(Skip(row, LONG_CAPTION, _join(where, detail)))
            else:
                captions.append(caption)
        return captions, skips


def _tidy(caption: str) -> str:
    """Remove what the user cannot see but a tokenizer would."""
    for old, new in (("\r\n", "\n"), ("\r", "\n"), ("\xa0", " "), ("\0", ""), ("\ufeff", "")):
        caption = caption.replace(old, new)
    # JSON can hold half of a surrogate pair, which no tokenizer or UTF-8 file accepts.
    return caption.strip().encode(errors="replace").decode()


def _flatten(value: object, depth: int = 0) -> Iterator[object]:
    if isinstance(value, str) or depth > Limit.NESTING.most:
        yield value
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        for element in value:
            yield from _flatten(element, depth + 1)
    elif isinstance(value, Mapping) and (keys := [key for key in ("raw", "caption", "text") if key in value]):
        yield from _flatten(value[keys[0]], depth + 1)
    elif value is None or (isinstance(value, float) and np.isnan(value)):
        yield ""
    else:
        yield value


def _join(where: str, detail: str) -> str:
    return f"{where}: {detail}" if where else detail

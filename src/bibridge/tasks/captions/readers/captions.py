"""Turning whatever a cell holds into usable captions."""

from collections.abc import Iterator, Mapping

import numpy as np

from bibridge.data.delimited import decode_text
from bibridge.data.sources import Skip
from bibridge.tasks.captions.readers import reasons

MAX_CAPTION_CHARACTERS = 50_000


def clean_captions(value: object, item: str, where: str = "") -> tuple[list[str], list[Skip]]:
    """The usable captions in a text or a list of texts, and a skip for each of the others."""
    captions, skips = [], []
    for caption in list(_flatten(value)) or [""]:
        if not isinstance(caption, str):
            skips.append(Skip(item, reasons.NOT_TEXT, _join(where, f"found {type(caption).__name__}")))
        elif not (caption := _tidy(caption)):
            skips.append(Skip(item, reasons.EMPTY_CAPTION, where))
        elif len(caption) > MAX_CAPTION_CHARACTERS:
            detail = f"{len(caption):,} characters, and the limit is {MAX_CAPTION_CHARACTERS:,}"
            skips.append(Skip(item, reasons.LONG_CAPTION, _join(where, detail)))
        else:
            captions.append(caption)
    return captions, skips


def _tidy(caption: str) -> str:
    """Remove what the user cannot see but a tokenizer would."""
    for old, new in (("\r\n", "\n"), ("\r", "\n"), ("\xa0", " "), ("\0", ""), ("\ufeff", "")):
        caption = caption.replace(old, new)
    # JSON can hold half of a surrogate pair, which no tokenizer or UTF-8 file accepts.
    return caption.strip().encode(errors="replace").decode()


def _flatten(value: object) -> Iterator[object]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        for element in value:
            yield from _flatten(element)
    elif isinstance(value, Mapping) and (keys := [key for key in ("raw", "caption", "text") if key in value]):
        yield from _flatten(value[keys[0]])
    elif isinstance(value, bytes):
        yield value if (text := decode_text(value)) is None else text
    elif value is None or (isinstance(value, float) and np.isnan(value)):
        yield ""
    else:
        yield value


def _join(where: str, detail: str) -> str:
    return f"{where}: {detail}" if where else detail

"""Turning whatever a cell holds into usable captions."""

from collections.abc import Iterator, Mapping

import numpy as np

from bibridge.data.decoding import Decoder
from bibridge.data.sources import Skip
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.limits import Limit
from bibridge.tasks.captions.readers import reasons

MAX_CAPTION_CHARACTERS = Limit.CAPTION.most


def clean_captions(
    value: object, item: str, decoder: Decoder, where: str = ""
) -> tuple[list[str], list[Skip]]:
    """The usable captions in a text or a list of texts, and a skip for each of the others."""
    captions, skips = [], []
    for caption in list(_flatten(value)) or [""]:
        if isinstance(caption, bytes):
            try:
                caption = decoder.decode(caption, f"The caption of {item}")
            except BibridgeError as error:
                skips.append(Skip(item, reasons.NOT_TEXT, _join(where, str(error))))
                continue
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

"""Phrases that are written without spaces. A vocabulary that took one for a word would hold a whole caption."""

import re

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"  # With kana.
_ABUGIDAS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer.
_UNSPACED = _IDEOGRAPHS + _ABUGIDAS
_LONGEST_WORD = 4
_LETTER = re.compile(f"[{_UNSPACED}]")
_SYLLABLES = re.compile(f"[{_IDEOGRAPHS}]{{1,2}}|[{_ABUGIDAS}]{{1,4}}")
_RUN = re.compile(rf"[\w{_ABUGIDAS}]+")
PART = re.compile(rf"[{_UNSPACED}]|[^{_UNSPACED}_-]+")
"""A word of a phrase, or one letter of a script that has no spaces."""


def is_unspaced(run: str) -> bool:
    """Whether it is longer than a word, in a script that has no spaces."""
    return len(run) > _LONGEST_WORD and _LETTER.search(run) is not None


def is_phrase(run: str) -> bool:
    """Such as rash_of_anna, or rash-of-anna. T-shirt and jack-o-lantern are words."""
    return is_unspaced(run) or "_" in run.strip("_") or _is_slug(run)


def broken_up(caption: str) -> str:
    """With a sign wherever no token is to reach across. Underscores stop a token anyway."""
    if len(caption.split()) == 1 and _is_slug(caption):
        caption = caption.replace("-", "|")
    if caption.isascii():
        return caption
    return _RUN.sub(
        lambda run: _SYLLABLES.sub(r"|\g<0>|", run[0]) if is_unspaced(run[0]) else run[0], caption
    )


def unspaced_letters(text: str) -> list[str]:
    return _LETTER.findall(text)


def _is_slug(run: str) -> bool:
    return sum(len(part) > 1 for part in run.split("-")) > 2

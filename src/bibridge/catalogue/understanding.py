"""Bringing everyday English to a codec that has the lexicon."""

import re
from collections.abc import Callable, Mapping, Sequence

from bibridge.catalogue.lexicon import WORD, english, forms_of
from bibridge.modalities.text.prompts import warn_of_words
from bibridge.modalities.text.vocabulary import KnownWords

_WORD_WITH_JOINTS = re.compile(r"\w+(?:[-'\u2019]\w+)*")
_WRAPPING = " .,;!?\"'\u201c\u201d\u2026"


def plain_forms(
    texts: Sequence[str], known: KnownWords, symbols: Mapping[str, str], is_caption: Callable[[str], bool]
) -> list[str]:
    """With emoji spelled out, and each word in a form that has a meaning. Words that have none are left out."""
    unknown: list[str] = []
    plain = []
    for text in texts:
        named = text if is_caption(text) else known.recase(" ".join(_with_names(text, symbols).split()))
        plain.append(named if is_caption(named) else _respelled(named, known, unknown))
    warn_of_words("The model does not know", unknown, known)
    return plain


def _respelled(text: str, known: KnownWords, unknown: list[str]) -> str:
    def known_form(word: str) -> str:
        forms = list(forms_of(word))
        # A plural is drawn as its singular, where only that was trained on.
        trained = (form for form in forms[: 1 + 3 * word.lower().endswith("s")] if not known.unknown(form))
        listed = (form for form in forms if form in english().rows)
        if not (form := next(trained, None) or next(listed, None)):
            unknown.append(word)
        return form or ""

    def respelled(match: re.Match[str]) -> str:
        if match[0] in known:
            return match[0]
        return " ".join(map(known_form, WORD.findall(re.sub("['\u2019]s$", "", match[0]))))

    words = _WORD_WITH_JOINTS.sub(respelled, text).strip(_WRAPPING)
    return known.recase(" ".join(words.split()))


def _with_names(text: str, symbols: Mapping[str, str]) -> str:
    """One emoji may be many characters, so the longest that has a name wins."""
    text, parts, start = text.replace("\ufe0f", ""), [], 0
    longest = 1 if text.isascii() else max(map(len, symbols))
    while start < len(text):
        ends = range(min(len(text), start + longest), start, -1)
        end = next((end for end in ends if text[start:end] in symbols), None)
        parts.append(text[start] if end is None else f" {symbols[text[start:end]]} ")
        start = end or start + 1
    return "".join(parts)

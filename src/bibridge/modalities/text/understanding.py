"""Bringing everyday English to a codec that has the lexicon, and saying when it is far from all that it knows."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import torch

from bibridge.modalities.text.lexicon import WORD, english, forms_of
from bibridge.modalities.text.meaning import MeaningCodec
from bibridge.runtime.errors import warn

_WORD_WITH_JOINTS = re.compile(r"\w+(?:[-'\u2019]\w+)*")
_WRAPPING = " .,;!?\"'\u201c\u201d\u2026"
_LEAST_COSINE = 0.6
_SUGGESTIONS = 3
_SPELLED = 40


def understood(texts: Sequence[str], codec: MeaningCodec) -> list[str]:
    """With emoji spelled out, and each word in a form that has a meaning. Words that have none are left out."""
    unknown: dict[str, None] = {}
    plain = [text if text in codec.phrasings else _plain(text, codec, unknown) for text in texts]
    for word in unknown:
        near = codec.words.nearest(word)
        warn(
            f"The model does not know the word {word!r}."
            + (f" Near ones: {', '.join(near)}." if near else "")
        )
    _warn_if_far(
        {text: its for text, its in zip(texts, plain, strict=True) if its not in codec.phrasings}, codec
    )
    return [its or text for text, its in zip(texts, plain, strict=True)]


def _plain(text: str, codec: MeaningCodec, unknown: dict[str, None]) -> str:
    def known_form(word: str) -> str:
        forms = list(forms_of(word))
        # A plural is drawn as its singular, where only that was trained on.
        trained = (
            form for form in forms[: 1 + 3 * word.lower().endswith("s")] if not codec.words.unknown(form)
        )
        listed = (form for form in forms if form in english().rows)
        if not (form := next(trained, None) or next(listed, None)):
            unknown[word] = None
        return form or ""

    def respelled(match: re.Match[str]) -> str:
        if not codec.words.unknown(match[0]):
            return match[0]
        return " ".join(map(known_form, WORD.findall(re.sub("['\u2019]s$", "", match[0]))))

    named = codec.words.recase(" ".join(_with_names(text, codec).split()))
    if named in codec.phrasings:
        return named
    words = _WORD_WITH_JOINTS.sub(respelled, named).strip(_WRAPPING)
    return codec.words.recase(" ".join(words.split()))


def _with_names(text: str, codec: MeaningCodec) -> str:
    """One emoji may be many characters, so the longest that has a name wins."""
    text, parts, start = text.replace("\ufe0f", ""), [], 0
    longest = 1 if text.isascii() else max(map(len, codec.symbols))
    while start < len(text):
        ends = range(min(len(text), start + longest), start, -1)
        end = next((end for end in ends if text[start:end] in codec.symbols), None)
        parts.append(text[start] if end is None else f" {codec.symbols[text[start:end]]} ")
        start = end or start + 1
    return "".join(parts)


def _warn_if_far(prompts: dict[str, str], codec: MeaningCodec) -> None:
    """`prompts` has what each one was understood as."""
    if not prompts:
        return
    captions, meanings = codec.known_meanings
    asked = codec.meaning(torch.from_numpy(codec.store(list(prompts.values()))).to(codec.device))
    for prompt, meaning in zip(prompts, asked.cpu(), strict=True):
        cosines, rows = (meanings @ meaning).topk(min(50, len(meanings)))
        if cosines[0] < _LEAST_COSINE:
            by_meaning = list(dict.fromkeys(captions[row] for row in rows.tolist()))[:_SUGGESTIONS]
            nearest = by_meaning if meaning.any() else _spelled_like(prompt, captions)
            listed = ", ".join(map(repr, nearest))
            warn(f"{prompt!r} is far from all that the model knows how to draw. The nearest: {listed}.")


def _spelled_like(prompt: str, captions: Sequence[str]) -> list[str]:
    return get_close_matches(prompt[:_SPELLED].lower(), sorted(set(captions)), _SUGGESTIONS, cutoff=0)

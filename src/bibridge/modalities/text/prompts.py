"""Checking the prompts that users pass in."""

import unicodedata
from collections.abc import Iterable, Sequence

from tokenizers import Tokenizer
from torch import Tensor

from bibridge.modalities.text.vocabulary import KnownWords, tokenize
from bibridge.runtime.errors import BibridgeError, warn


def as_prompts(prompts: str | Iterable[str]) -> list[str]:
    texts = [prompts] if isinstance(prompts, str) or not isinstance(prompts, Iterable) else list(prompts)
    for number, text in enumerate(texts, start=1):
        which = f"Prompt {number}" if len(texts) > 1 else "The prompt"
        if not isinstance(text, str):
            raise BibridgeError(f"{which} is of type {type(text).__name__}, not text.")
        if not text.strip():
            raise BibridgeError(f"{which} is empty. Describe a picture in words.")
    return [text.strip().encode(errors="replace").decode() for text in texts]


def warn_of_words(problem: str, unknown: Iterable[str], known: KnownWords) -> None:
    for word in dict.fromkeys(unknown):
        near = known.nearest(word)
        warn(f"{problem} the word {word!r}." + (f" Near ones: {', '.join(near)}." if near else ""))


def warn_of_symbols(texts: Sequence[str], tokenizer: Tokenizer, counts: Tensor) -> None:
    """An emoji character is no word, and is spelled from bytes that training may never have seen."""
    for symbol in dict.fromkeys(sign for sign in "".join(texts) if unicodedata.category(sign) == "So"):
        spaced, attached = tokenize(tokenizer, [symbol, f"a{symbol}"])
        if not (counts[spaced].all() or counts[attached[1:]].all()):
            name = unicodedata.name(symbol, "its name").lower()
            warn(f"Training never saw the symbol {symbol!r}. Write it in words, such as {name!r}.")

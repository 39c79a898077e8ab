"""Checking the prompts that users pass in."""

import unicodedata
from collections.abc import Iterable, Sequence

from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.meaning import MeaningCodec
from bibridge.modalities.text.understanding import understood
from bibridge.runtime.errors import BibridgeError, warn


def as_prompts(prompts: str | Iterable[str], codec: TextCodec) -> list[str]:
    """The prompts in the letter case of training, with a warning for what the model cannot follow."""
    texts = [prompts] if isinstance(prompts, str) or not isinstance(prompts, Iterable) else list(prompts)
    for number, text in enumerate(texts, start=1):
        which = f"Prompt {number}" if len(texts) > 1 else "The prompt"
        if not isinstance(text, str):
            raise BibridgeError(f"{which} is of type {type(text).__name__}, not text.")
        if not text.strip():
            raise BibridgeError(f"{which} is empty. Describe a picture in words.")
    texts = [text.strip().encode(errors="replace").decode() for text in texts]
    if isinstance(codec, MeaningCodec) and codec.symbols:
        texts = understood(texts, codec)
    elif codec.words is not None:
        texts = [codec.words.recase(text) for text in texts]
        for word in dict.fromkeys(word for text in texts for word in codec.words.unknown(text)):
            near = codec.words.nearest(word)
            warn(
                f"Training never saw the word {word!r}." + (f" Near ones: {', '.join(near)}." if near else "")
            )
        _warn_of_symbols(texts, codec)
    _warn_if_cut(texts, codec)
    return texts


def _warn_of_symbols(texts: Sequence[str], codec: TextCodec) -> None:
    """An emoji character is no word, and is spelled from bytes that training may never have seen."""
    if (counts := codec.token_counts) is None:
        return
    for symbol in dict.fromkeys(sign for sign in "".join(texts) if unicodedata.category(sign) == "So"):
        spaced, attached = codec.tokenize([symbol, f"a{symbol}"])
        if not (counts[spaced].all() or counts[attached[1:]].all()):
            name = unicodedata.name(symbol, "its name").lower()
            warn(f"Training never saw the symbol {symbol!r}. Write it in words, such as {name!r}.")


def _warn_if_cut(texts: Sequence[str], codec: TextCodec) -> None:
    length = codec.packing.length
    if cut := sum(len(tokens) > length for tokens in codec.tokenize(texts)):
        warn(f"{cut} of {len(texts)} prompts were cut short: this model reads {length} tokens.")

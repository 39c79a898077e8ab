"""Fitting a `MeaningCodec` to the training captions."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError

from bibridge.catalogue.keywords import keywords_by_use, telling_pairs
from bibridge.catalogue.known_captions import some_captions
from bibridge.catalogue.lexicon import english
from bibridge.catalogue.meaning import MeaningCodec
from bibridge.catalogue.settings import CompactSettings
from bibridge.catalogue.token_tables import token_tables
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.vocabulary import (
    KnownWords,
    count_tokens,
    tokenize,
    train_tokenizer,
    with_new_words,
)
from bibridge.runtime.errors import BibridgeError, first_line, some_of, warn

FEWEST_TOKENS = 16
# The network grows with the length, so a few essays among the captions must not set it.
_MOST_TOKENS = 64
_MOST_KEYWORDS, _SPARE_KEYWORDS = 2048, 192


def fit_meaning_codec(captions: list[str], text: TextSettings, settings: CompactSettings) -> MeaningCodec:
    tokenizer, words = train_tokenizer(captions, text.vocabulary), KnownWords.count(captions)
    if settings.lexicon:
        tokenizer = with_new_words(tokenizer, words, english().rows, len(english().rows), public=True)
    token_lists = tokenize(tokenizer, captions)
    longest = min(_MOST_TOKENS, math.ceil(np.quantile([len(tokens) for tokens in token_lists], 0.99)))
    counts = count_tokens(token_lists, tokenizer.get_vocab_size())
    tensors = token_tables(tokenizer, counts, settings.lexicon)
    phrasings = {
        **some_captions(captions),
        **(_read_phrasings(settings.phrasings, captions) if settings.phrasings else {}),
    }
    symbols, tokens = english().symbols if settings.lexicon else {}, text.tokens or longest
    codec = MeaningCodec(tokenizer, words, tensors, phrasings, symbols, max(FEWEST_TOKENS, tokens), 0)
    ids = torch.from_numpy(codec.pad(token_lists))
    keys = keywords_by_use(ids, counts)
    of_tokens = min(_MOST_KEYWORDS, len(keys) + _SPARE_KEYWORDS)
    codec.keyword_pairs = telling_pairs(ids, counts)[: _MOST_KEYWORDS - of_tokens].sort().values
    codec.keyword_count = of_tokens + len(codec.keyword_pairs)
    # Tokens that no sampled caption has as its keyword, and any beyond the limit, share classes.
    codec.keyword_of_token[keys] = torch.arange(len(keys))
    codec.keyword_of_token %= of_tokens
    return codec


def _read_phrasings(name: str, captions: Sequence[str]) -> Mapping[str, Sequence[str]]:
    try:
        listed = TypeAdapter(dict[str, list[str]]).validate_json(Path(name).expanduser().read_bytes())
    except (OSError, ValidationError) as error:
        example = json.dumps({"dog face": ["a puppy", "pet"]})
        raise BibridgeError(
            f"compact.phrasings = {name} cannot be read ({first_line(error)}). Give a JSON file like {example}."
        ) from error
    known = set(captions)
    if strays := [caption for caption in listed if caption not in known]:
        warn(f"{name} has phrasings of what are no training captions, which are left out: {some_of(strays)}.")
    return {caption: phrases for caption, phrases in listed.items() if caption in known}

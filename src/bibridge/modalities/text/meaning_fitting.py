"""Fitting a `MeaningCodec` to the training captions, and growing one for fine-tuning."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import TypeAdapter, ValidationError
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.modalities.text.growth import merged_counts
from bibridge.modalities.text.lexicon import WORD, english
from bibridge.modalities.text.meaning import (
    MEANING_WIDTH,
    PAIR_BASE,
    TOKEN_WIDTH,
    MeaningCodec,
    rarest_pairs,
    rarest_tokens,
)
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.vocabulary import (
    KnownWords,
    count_tokens,
    random_table,
    train_tokenizer,
    with_new_words,
)
from bibridge.runtime.errors import BibridgeError, first_line, some_of, warn

FEWEST_TOKENS = 16
# The network grows with the length, so a few essays among the captions must not set it.
_MOST_TOKENS = 64
_MOST_KEYWORDS, _SPARE_KEYWORDS = 2048, 192
_MOST_KEPT_CAPTIONS = 8192
_MODIFIER_SHARE = 0.06
"""A word in more of the captions than this, such as a skin tone, must combine with any keyword."""


def fit_meaning_codec(captions: list[str], settings: TextSettings) -> MeaningCodec:
    tokenizer, words = train_tokenizer(captions, settings.vocabulary), KnownWords.count(captions)
    if settings.lexicon:
        tokenizer = with_new_words(tokenizer, words, english().rows, most=len(english().rows))
    token_lists = _tokenized(tokenizer, captions)
    longest = min(_MOST_TOKENS, math.ceil(np.quantile([len(tokens) for tokens in token_lists], 0.99)))
    counts = count_tokens(token_lists, tokenizer.get_vocab_size())
    tensors = _token_tensors(tokenizer, counts, settings.lexicon)
    phrasings = {
        **_kept(captions),
        **(_read_phrasings(settings.phrasings, captions) if settings.phrasings else {}),
    }
    symbols, tokens = english().symbols if settings.lexicon else {}, settings.tokens or longest
    codec = MeaningCodec(tokenizer, words, tensors, phrasings, symbols, max(FEWEST_TOKENS, tokens), 0)
    keys = _keywords_by_use(codec, captions)
    of_tokens = min(_MOST_KEYWORDS, len(keys) + _SPARE_KEYWORDS)
    codec.keyword_pairs = _telling_pairs(codec, captions)[: _MOST_KEYWORDS - of_tokens].sort().values
    codec.keyword_count = of_tokens + len(codec.keyword_pairs)
    # Tokens that no sampled caption has as its keyword, and any beyond the limit, share classes.
    codec.keyword_of_token[keys] = torch.arange(len(keys))
    codec.keyword_of_token %= of_tokens
    return codec


def grown_with_meanings(codec: MeaningCodec, captions: Sequence[str]) -> MeaningCodec:
    """New words gain tokens, and new keywords take the classes that were kept spare."""
    tokenizer, before = with_new_words(codec.tokenizer, codec.words, captions), codec.state().tensors
    new_counts = count_tokens(_tokenized(tokenizer, captions), tokenizer.get_vocab_size())
    counts = merged_counts(before["token_counts"].cpu(), new_counts)
    tensors = _token_tensors(tokenizer, counts, bool(codec.symbols))
    known = before["token_counts"].nonzero()[:, 0].cpu()
    for name in ("table", "meanings", "keyword_of_token"):
        tensors[name][known] = before[name].cpu()[known].to(tensors[name])
    tensors["keyword_pairs"] = before["keyword_pairs"].cpu()
    words = codec.words.followed_by(KnownWords.count(captions))
    phrasings = _kept(captions) | dict(codec.phrasings)
    sizes = codec.packing.length, codec.keyword_count
    grown = MeaningCodec(tokenizer, words, tensors, phrasings, codec.symbols, *sizes)
    old_keys, keys = (_keywords_by_use(grown, list(texts)) for texts in (codec.phrasings, captions))
    new_keys = keys[~torch.isin(keys, old_keys)]
    grown.keyword_of_token[new_keys] = len(old_keys) + torch.arange(len(new_keys))
    grown.keyword_of_token %= grown.keyword_count - len(grown.keyword_pairs)
    return grown


def _token_tensors(tokenizer: Tokenizer, counts: Tensor, with_lexicon: bool) -> dict[str, Tensor]:
    """A token that the captions use and the lexicon lacks gets a meaning at random, unless it is a mere sign."""
    size = len(counts)
    meanings = F.normalize(random_table(size, MEANING_WIDTH, seed=1), dim=1) * (counts > 0)[:, None]
    if with_lexicon:
        lexicon, pairs = english(), []
        for token, text in enumerate(tokenizer.decode_batch([[token] for token in range(size)])):
            if not (parts := WORD.findall(text.lower())):
                meanings[token] *= 0.3
            elif all(part in lexicon.rows for part in parts):
                pairs += [(token, lexicon.rows[part]) for part in parts]
        tokens, rows = torch.tensor(pairs).T
        meanings.index_fill_(0, tokens, 0).index_add_(0, tokens, lexicon.vectors[rows])
    tensors = {"table": random_table(size, TOKEN_WIDTH), "token_counts": counts, "meanings": meanings}
    return tensors | {"keyword_of_token": torch.arange(size), "keyword_pairs": torch.arange(0)}


def _keywords_by_use(codec: MeaningCodec, captions: Sequence[str]) -> Tensor:
    rarest = rarest_tokens(torch.from_numpy(codec.store(captions)), codec.token_counts)
    tokens, uses = rarest.unique(return_counts=True)
    return tokens[uses.argsort(descending=True, stable=True)]


def _telling_pairs(codec: MeaningCodec, captions: Sequence[str]) -> Tensor:
    """The pairs of rarest tokens that set captions apart from others with the same keyword, the most used first."""
    counts = codec.token_counts
    pairs = rarest_pairs(torch.from_numpy(codec.store(captions)), counts)
    first, second = pairs // PAIR_BASE, pairs % PAIR_BASE
    is_plain = (second == first) | (counts[second] > _MODIFIER_SHARE * len(captions))
    pairs, uses = pairs[~is_plain].unique(return_counts=True)
    taken, telling = set(first[is_plain].tolist()), []
    for pair in pairs[uses.argsort(descending=True, stable=True)].tolist():
        # The first to come keeps the class of the token.
        telling += [pair] * (pair // PAIR_BASE in taken)
        taken.add(pair // PAIR_BASE)
    return torch.tensor(telling, dtype=torch.long)


def _tokenized(tokenizer: Tokenizer, captions: Sequence[str]) -> list[list[int]]:
    return [encoded.ids for encoded in tokenizer.encode_batch(list(captions), add_special_tokens=False)]


def _kept(captions: Sequence[str]) -> dict[str, Sequence[str]]:
    distinct = list(dict.fromkeys(captions))
    return dict.fromkeys(distinct[:: -(-len(distinct) // _MOST_KEPT_CAPTIONS)], ())


def _read_phrasings(name: str, captions: Sequence[str]) -> Mapping[str, Sequence[str]]:
    try:
        listed = TypeAdapter(dict[str, list[str]]).validate_json(Path(name).expanduser().read_bytes())
    except (OSError, ValidationError) as error:
        example = json.dumps({"dog face": ["a puppy", "pet"]})
        raise BibridgeError(
            f"text.phrasings = {name} cannot be read ({first_line(error)}). Give a JSON file like {example}."
        ) from error
    known = set(captions)
    if strays := [caption for caption in listed if caption not in known]:
        warn(f"{name} has phrasings of what are no training captions, which are left out: {some_of(strays)}.")
    return {caption: phrases for caption, phrases in listed.items() if caption in known}

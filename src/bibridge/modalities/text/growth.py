"""A trained text codec that takes in new captions, and keeps all that it knew."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.vocabulary import KnownWords, count_tokens, random_table, with_new_words


def grown_by_captions(codec: TextCodec, captions: Sequence[str], settings: TextSettings) -> TextCodec:
    """An offline vocabulary gains a token, a vector and a logit for each new word."""
    tokenizer, table, decoder = codec.tokenizer, codec.table, codec.decoder
    assert table is not None
    if codec.words is not None:
        tokenizer = with_new_words(tokenizer, codec.words, captions)
    if added := tokenizer.get_vocab_size() - codec.tokenizer.get_vocab_size():
        # The first seed would repeat the first rows.
        rows = random_table(added, codec.packing.width, seed=len(table))
        table = torch.cat([table, rows.to(table)])
        decoder = decoder and decoder.extended(rows, trained=settings.decoder == "trained")
    grown = TextCodec(tokenizer, codec.packing, table, decoder, codec.words, codec.token_counts)
    return with_usage(grown, KnownWords.count(captions), count_tokens(grown.tokenize(captions), len(table)))


def with_usage(codec: TextCodec, words: KnownWords, counts: Tensor) -> TextCodec:
    """Also knowing the words and token `counts` of other captions.

    An imported model has no record of either, and a record of the new captions alone would be false.
    """
    known = codec.words and codec.words.followed_by(words)
    merged = None if codec.token_counts is None else merged_counts(codec.token_counts, counts)
    return TextCodec(codec.tokenizer, codec.packing, codec.table, codec.decoder, known, merged)


def merged_counts(old: Tensor, new: Tensor) -> Tensor:
    """The network learned against the old counts, so they stay, and the new ones never outweigh them."""
    old = F.pad(old, (0, len(new) - len(old)))
    scale = min(1.0, int(old.sum()) / max(1, int(new.sum())))
    return torch.where(old > 0, old, (new * scale).ceil().long())

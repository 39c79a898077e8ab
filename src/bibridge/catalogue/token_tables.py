"""The first vectors and meanings of a tokenizer's tokens."""

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.catalogue.lexicon import WORD, english
from bibridge.catalogue.meaning_head import MEANING_WIDTH, TOKEN_WIDTH
from bibridge.modalities.text.vocabulary import random_table


def token_tables(tokenizer: Tokenizer, counts: Tensor, with_lexicon: bool) -> dict[str, Tensor]:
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

"""A caption's keyword is its rarest token, or its two rarest where one would be ambiguous."""

import torch
from torch import Tensor

from bibridge.modalities.text.packing import PADDING

PAIR_BASE = 2**24
_MODIFIER_SHARE = 0.06
"""A word in more of the captions than this, such as a skin tone, must combine with any keyword."""


def rarest_tokens(ids: Tensor, counts: Tensor) -> Tensor:
    """(B,) of (B, length). Of equally rare ones it is the lowest, and tokens that never occurred come last."""
    ids = ids.long()
    known = (ids != PADDING) & (counts[ids] > 0)
    ranks = torch.where(known, counts[ids] * len(counts) + ids, torch.iinfo(torch.long).max)
    return ids.gather(1, ranks.argmin(1, keepdim=True))[:, 0]


def rarest_pairs(ids: Tensor, counts: Tensor) -> Tensor:
    """(B,): PAIR_BASE times the rarest token, plus the next rarest, or the same again if there is no other."""
    first = rarest_tokens(ids, counts)
    second = rarest_tokens(ids.masked_fill(ids == first[:, None], PADDING), counts)
    return first.clamp(min=0) * PAIR_BASE + torch.where(second == PADDING, first.clamp(min=0), second)


def keywords_by_use(ids: Tensor, counts: Tensor) -> Tensor:
    rarest = rarest_tokens(ids, counts)
    tokens, uses = rarest.unique(return_counts=True)
    return tokens[uses.argsort(descending=True, stable=True)]


def telling_pairs(ids: Tensor, counts: Tensor) -> Tensor:
    """The pairs of rarest tokens that set captions apart from others with the same keyword, the most used first."""
    pairs = rarest_pairs(ids, counts)
    first, second = pairs // PAIR_BASE, pairs % PAIR_BASE
    is_plain = (second == first) | (counts[second] > _MODIFIER_SHARE * len(ids))
    pairs, uses = pairs[~is_plain].unique(return_counts=True)
    taken, telling = set(first[is_plain].tolist()), []
    for pair in pairs[uses.argsort(descending=True, stable=True)].tolist():
        # The first to come keeps the class of the token.
        telling += [pair] * (pair // PAIR_BASE in taken)
        taken.add(pair // PAIR_BASE)
    return torch.tensor(telling, dtype=torch.long)

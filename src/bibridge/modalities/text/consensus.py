"""Choosing among drafts of a text by how much they share: minimum Bayes risk decoding."""

import torch
from torch import Tensor

_LONGEST_RUN = 4


def most_typical(drafts: Tensor, weights: Tensor) -> Tensor:
    """The row of `drafts` (K, length) whose runs of tokens have the greatest cosine to those of the others.

    A run counts by the greatest of its tokens' `weights` (K, length), which are 0 for padding.
    """
    if len(drafts) == 1:
        return drafts[0]
    # (K, K, length, length): whether the runs that begin at two places of two drafts are the same.
    runs = tokens = (drafts[:, None, :, None] == drafts[None, :, None, :]) & (weights > 0)[:, None, :, None]
    greatest, agreement = weights, weights.new_zeros(len(drafts))
    for later in range(min(_LONGEST_RUN, drafts.shape[1])):
        if later:
            runs = runs[..., :-1, :-1] & tokens[..., later:, later:]
            greatest = torch.maximum(greatest[:, :-1], weights[:, later:])
        products = (runs.sum(-1) * greatest[:, None].square()).sum(-1)
        norms = products.diagonal().sqrt().clamp(min=1e-6)
        agreement += (products / norms / norms[:, None]).sum(1)
    return drafts[agreement.argmax()]

"""Which words the training captions pair, so that a writer does not learn that the other pairings cannot be.

A writer that never meets "red" with "wallet" calls a red wallet brown. Its loss therefore starts such a word from
a lower logit, which leaves it nothing to learn against the word (logit adjustment, Menon et al. 2021).
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The absence of a pairing of rarer tokens says little.
_MOST_TOKENS, _FEWEST_CAPTIONS = 256, 20
# All of the handicap would make unseen pairings as likely as seen ones, and cost those accuracy.
_SHARE_EXCUSED = 0.8
# Tokens are one phrase, as "navy blue" is, if this share of the captions with the rarer one has both.
_PHRASE_SHARE = 0.9


def count_pairings(token_lists: Sequence[Sequence[int]]) -> Tensor:
    """(M, 2 + M) for the M commonest tokens: the id, the number of all captions, and how many have both tokens."""
    from scipy.sparse import csr_array  # Sampling starts without scipy.

    distinct = [np.unique(np.array(tokens, np.int64)) for tokens in token_lists]
    rows, ids = np.repeat(np.arange(len(distinct)), [*map(len, distinct)]), np.concatenate(distinct)
    counts = np.bincount(ids, minlength=1)
    common = np.argsort(-counts, kind="stable")[: min(_MOST_TOKENS, (counts >= _FEWEST_CAPTIONS).sum())]
    has = csr_array((np.ones_like(ids), (rows, ids)), (len(distinct), len(counts)))[:, common]
    table = np.column_stack([common, np.full_like(common, len(token_lists)), (has.T @ has).toarray()])
    return torch.from_numpy(table).int()


class Handicaps(nn.Module):
    slots: Tensor
    absence: Tensor
    apart: Tensor

    def __init__(self, pairings: Tensor, classes: int) -> None:
        """A token's class is its id plus one. Slot 0 is for every class that `pairings` leaves out."""
        super().__init__()
        ids, captions, together = pairings[:, 0].long(), pairings[:, 1], pairings[:, 2:].float()
        alone = together.diag()
        slots = ids.new_zeros(classes).index_put((ids + 1,), torch.arange(1, len(ids) + 1).to(ids))
        by_chance = torch.outer(alone / captions, alone)
        absence = _SHARE_EXCUSED * by_chance.log1p() * (together == 0)
        apart = together < _PHRASE_SHARE * torch.minimum(alone, alone[:, None])
        self.register_buffer("slots", slots, persistent=False)
        self.register_buffer("absence", F.pad(absence, (1, 0, 1, 0)), persistent=False)
        self.register_buffer("apart", F.pad(apart, (1, 0, 1, 0), value=True), persistent=False)

    def forward(self, classes: Tensor, real: Tensor) -> Tensor:
        """(N, classes), for the N places of `classes` (B, length) that are `real`, given the rest of their caption."""
        own = self.slots[classes]
        rest = own[real.nonzero()[:, 0]]  # (N, length)
        rest = rest * self.apart[own[real][:, None], rest]
        return self.absence[rest].amax(1)[:, self.slots]

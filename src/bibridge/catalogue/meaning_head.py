"""A text endpoint that is a meaning and then tokens, and the head that predicts it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.modalities.text.head import TokenHead
from bibridge.modalities.text.packing import PADDING, Packing
from bibridge.model.heads import Head, Reading
from bibridge.runtime.devices import full_precision

MEANING_WIDTH, TOKEN_WIDTH = 128, 24
_TOKEN_WEIGHT, _MEANING_WEIGHT = 0.7, 0.07


@dataclass(frozen=True)
class AfterMeaning(Packing):
    """Tokens one after another, behind the meaning."""

    def __post_init__(self) -> None:
        assert self.shape == (MEANING_WIDTH + self.length * TOKEN_WIDTH, 1, 1)

    @property
    def width(self) -> int:
        return TOKEN_WIDTH

    def pack(self, tokens: Tensor) -> Tensor:
        return F.pad(tokens.flatten(1), (MEANING_WIDTH, 0))[..., None, None]

    def unpack(self, grid: Tensor) -> Tensor:
        return grid[:, MEANING_WIDTH:].reshape(len(grid), self.length, TOKEN_WIDTH)


class MeaningHead(TokenHead):
    """The meaning is Gaussian. A position's probabilities hold if the caption has not ended before it.

    So the padding behind the end needs no logits, and it is most of the positions.
    """

    def expected(self, reading: Reading) -> Tensor:
        with full_precision(reading.guess.device):
            shares = (self._queries_of(reading) @ self.keys.T).softmax(-1)
            goes_on = F.pad((1 - shares[:, :-1, :1]).cumprod(1), (0, 0, 1, 0), value=1.0)
            tokens = goes_on * (shares @ self.vectors)
        return torch.cat([self._meaning(reading), tokens.flatten(1)[..., None, None]], dim=1)

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        queries, ids = self._queries_of(reading), stored_target
        asked = F.pad(ids[:, :-1] != PADDING, (1, 0), value=True)
        # A GPU would have to stop and count them, which costs more than their logits.
        rows, places = asked.nonzero().T if ids.device.type == "cpu" else _every_place(ids)
        losses = (
            self.cross_entropy(queries[rows, places, None], ids[rows, places, None]) * asked[rows, places]
        )
        tokens = losses.new_zeros(len(ids)).index_add(0, rows, losses) / ids.shape[1]
        meaning = reading.seen.losses(self._meaning(reading), target[:, :MEANING_WIDTH])
        return _TOKEN_WEIGHT * tokens + _MEANING_WEIGHT * meaning

    def _meaning(self, reading: Reading) -> Tensor:
        return Head.expected(self, reading)[:, :MEANING_WIDTH]


def _every_place(ids: Tensor) -> Tensor:
    return torch.cartesian_prod(*(torch.arange(size, device=ids.device) for size in ids.shape)).T

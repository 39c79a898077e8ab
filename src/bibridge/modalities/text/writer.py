"""Text that crosses the bridge a token at a time, from left to right. docs/method.md derives it."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.noise import Noise
from bibridge.modalities.text.consensus import most_typical
from bibridge.modalities.text.packing import PADDING, Packing
from bibridge.modalities.text.pairings import Handicaps
from bibridge.model.heads import Head, SequentialHead, Writing
from bibridge.networks.layers import linear, normalise

_END = 0
"""The class of a token is its id plus one, so padding is class 0. It also stands before the first token."""
_MLP_RATIO = 3
# AdamW moves a weight by about the learning rate a step, which is too slow for an embedding.
_EMBEDDING_GAIN = 4.0
_USUAL_LENGTH = 12
_NEVER = -1e4


class CausalBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = linear(width, 3 * width), linear(width, width, zero=True)
        self.up, self.down = linear(width, _MLP_RATIO * width), linear(_MLP_RATIO * width, width, zero=True)

    def forward(self, h: Tensor, real: Tensor, shift: Tensor) -> Tensor:
        """h (N, width) holds only the positions that are `real` (B, length), which halves the work."""
        packed = self.qkv(normalise(h))
        padded = packed.new_zeros(*real.shape, packed.shape[1]).index_put((real,), packed)
        q, k, v = padded.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        h = h + self.out(
            F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)[real]
        )
        return h + self.down(F.silu(self.up(normalise(h)) + shift))


class Writer(SequentialHead):
    """A causal transformer for the probability of each token, given the source and the tokens that have landed."""

    name = "writer"
    frequencies: Tensor
    vectors: Tensor

    def __init__(
        self,
        packing: Packing,
        counts: Tensor,
        vectors_of: Callable[[Tensor], Tensor],
        settings: NetworkSettings,
        pairings: Tensor | None = None,
        source_width: int | None = None,
    ) -> None:
        """`counts` (V,) are of the training captions, and `vectors_of` gives the endpoint vectors of ids."""
        super().__init__()
        self.packing, width = packing, settings.writer_width
        shares = torch.cat(
            [counts.new_tensor([1 / _USUAL_LENGTH], dtype=torch.float32), counts / counts.sum()]
        )
        self.register_buffer("frequencies", shares.log().clamp(min=_NEVER), persistent=False)
        self.register_buffer(
            "vectors", vectors_of(torch.arange(PADDING, len(counts)).to(counts)), persistent=False
        )
        self.embeddings = nn.Parameter(0.05 * torch.randn(len(shares), width))
        self.places = nn.Parameter(0.05 * torch.randn(packing.length, width))
        self.source_in = linear(
            source_width or math.prod(packing.shape), width * (1 + _MLP_RATIO * settings.writer_depth)
        )
        self.handicaps = None if pairings is None else Handicaps(pairings, len(shares))
        self.blocks = nn.ModuleList(CausalBlock(width, settings.heads) for _ in range(settings.writer_depth))

    def losses_in_turn(self, condition: Tensor, stored_target: Tensor) -> Tensor:
        classes, real, logits = self._taught(condition, stored_target)
        if self.handicaps and self.training:
            logits = logits - self.handicaps(classes, real)
        # A token that fitting never met is ruled out, and so cannot be learned.
        each = F.cross_entropy(logits, classes[real], reduction="none") * (
            self.frequencies[classes[real]] > _NEVER
        )
        return each.new_zeros(real.shape).index_put((real,), each).sum(1) / _USUAL_LENGTH

    def expected_in_turn(self, condition: Tensor, stored_target: Tensor) -> Tensor:
        _, real, logits = self._taught(condition, stored_target)
        tokens = logits.new_zeros(*real.shape, self.packing.width)
        tokens = tokens.index_put((real,), (logits.softmax(-1) @ self.vectors).float())
        return self.packing.pack(F.pad(tokens, (0, 0, 0, self.packing.length - real.shape[1])))

    def _taught(self, condition: Tensor, stored_target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The true classes (B, longest), which of them are `real`, and the logits of those given the earlier ones."""
        classes = stored_target.long() + 1
        before = F.pad(classes[:, :-1], (1, 0))
        real = F.pad(before[:, 1:] != _END, (1, 0), value=True)
        longest = int(real.sum(1).max())
        classes, before, real = classes[:, :longest], before[:, :longest], real[:, :longest]
        return classes, real, self._logits(self._hidden(before, real, condition))

    def written(self, condition: Tensor, writing: Writing, noise: Noise) -> Tensor:
        return self.continued(
            condition.new_zeros(len(condition), 0, dtype=torch.long), condition, writing, noise
        )

    def rewritten(
        self, target: Tensor, share: float, condition: Tensor, writing: Writing, noise: Noise
    ) -> Tensor:
        tokens = self.packing.unpack(target)
        classes = torch.stack([torch.cdist(row, self.vectors).argmin(-1) for row in tokens])
        kept = ((classes != _END).sum(1, keepdim=True) * (1 - share)).floor()
        given = classes * (torch.arange(self.packing.length, device=kept.device) < kept)
        return self.continued(given, condition, writing, noise)

    def progress(self, target: Tensor, elapsed: float) -> Tensor:
        """The tokens share the time equally, and the padding crosses in a last turn of its own."""
        tokens = self.packing.unpack(target)
        lengths = tokens.any(-1).sum(1, keepdim=True)
        turns = torch.arange(self.packing.length, device=target.device).minimum(lengths)
        return self.packing.pack((elapsed * (lengths + 1) - turns).clamp(0, 1)[..., None].expand_as(tokens))

    @torch.no_grad()
    def inherit(self, earlier: Head) -> None:
        """A token that is new starts as the average one."""
        weights = earlier.state_dict()
        old = weights["embeddings"]
        new = old.mean(0).expand(len(self.embeddings) - len(old), -1)
        self.load_state_dict(weights | {"embeddings": torch.cat([old, new])})

    def continued(
        self,
        given: Tensor,
        condition: Tensor,
        writing: Writing,
        noise: Noise,
        evidence: Callable[[int], Tensor] | None = None,
    ) -> Tensor:
        """The endpoints that begin with the classes `given` (B, any), up to the first _END of each row.

        `evidence` gives a state's log likelihood (B, classes) of each class at a place.
        """
        length, drafts = self.packing.length, writing.drafts
        draws = noise.normal(condition.new_empty(len(condition), drafts * length))
        quantiles = torch.special.ndtr(draws.float()).reshape(-1, length)
        classes = F.pad(given, (1, length - given.shape[1])).repeat_interleave(drafts, 0)
        condition = condition.repeat_interleave(drafts, 0)
        going = torch.ones(len(condition), dtype=torch.bool, device=condition.device)
        for place in range(length):
            if (rows := going & (classes[:, place + 1] == _END)).any():
                logits = self._next_logits(classes[rows, : place + 1], condition[rows], writing)
                if evidence:
                    logits = logits + evidence(place).repeat_interleave(drafts, 0)[rows]
                classes[rows, place + 1] = _drawn(logits, writing.temperature, quantiles[rows, place])
            going &= classes[:, place + 1] != _END
        kept = [
            most_typical(own, -self.frequencies[own] * (own != _END)) for own in classes[:, 1:].split(drafts)
        ]
        return self.packing.pack(self.vectors[torch.stack(kept)])

    def _next_logits(self, before: Tensor, condition: Tensor, writing: Writing) -> Tensor:
        def given(source: Tensor) -> Tensor:
            hidden = self._hidden(before, torch.ones_like(before, dtype=torch.bool), source)
            return self._logits(hidden.unflatten(0, before.shape)[:, -1]).log_softmax(-1)

        logits = given(condition)
        if writing.guidance:
            logits = logits + writing.guidance * (logits - given(torch.zeros_like(condition)))
        if before.shape[1] == 1:
            logits[:, _END] = _NEVER
        if writing.repeats:
            return logits
        # Near a temperature of 0 a small model goes round in circles: "in a red shirt and a red shirt".
        repeats = (before[:, :-2] == before[:, -2:-1]) & (before[:, 1:-1] == before[:, -1:])
        return (
            logits.scatter_add(1, before[:, 2:], _NEVER * repeats.float()) if before.shape[1] > 2 else logits
        )

    def _hidden(self, before: Tensor, real: Tensor, condition: Tensor) -> Tensor:
        rows, places = real.nonzero().T
        width = self.places.shape[1]
        start, *shifts = self.source_in(condition.flatten(1)).split(
            [width, *[_MLP_RATIO * width] * len(self.blocks)], 1
        )
        h = _EMBEDDING_GAIN * (F.embedding(before[real], self.embeddings) + F.embedding(places, self.places))
        h = h + start.index_select(0, rows)
        for block, shift in zip(self.blocks, shifts, strict=True):
            h = block(h, real, shift.index_select(0, rows))
        return normalise(h)

    def _logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.embeddings).float() + self.frequencies


def _drawn(logits: Tensor, temperature: float, quantiles: Tensor) -> Tensor:
    if temperature == 0:
        return logits.argmax(-1)
    cumulative = (logits / temperature).softmax(-1).cumsum(-1)
    return torch.searchsorted(cumulative, quantiles.clamp(1e-6, 1 - 1e-6)[:, None] * cumulative[:, -1:])[:, 0]

"""The expected text endpoint, through a probability for each token at each position."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from bibridge.modalities.text.packing import PADDING, Packing
from bibridge.model.heads import Head, Reading
from bibridge.runtime.devices import full_precision

_NEVER_USED = -1
# On a CPU the logits of one pass should stay in the cache.
_LOGITS_PER_PASS = {"cpu": 2**18, "other": 2**26}
# AdamW moves a weight by about the learning rate a step, which is too slow for an embedding.
_EMBEDDING_GAIN = 4.0


class TokenHead(Head):
    """Each position holds a table row or padding, so its expectation is a softmax over those.

    A logit is the token's log frequency, plus the state's own evidence, which has a closed form, plus what
    the network reads from the context. Cross-entropy teaches that far sooner than a squared error, and
    has the same optimum. Only the tokens of the training captions are candidates.
    """

    name = "tokens"
    vectors: Tensor
    """(classes, width). Class 0 is padding."""
    offsets: Tensor
    """(classes, 2): 1 for a token, and its log frequency. Both are 0 for padding."""
    class_of_token: Tensor

    def __init__(self, packing: Packing, counts: Tensor, vectors_of: Callable[[Tensor], Tensor]) -> None:
        """`counts` (V,) are of the training captions, and `vectors_of` gives the endpoint vectors of ids."""
        super().__init__()
        used = counts.nonzero()[:, 0]
        ids = torch.cat([used.new_tensor([PADDING]), used])
        # One entry more than there are tokens, so that PADDING indexes the last.
        class_of_token = ids.new_full((len(counts) + 1,), _NEVER_USED)
        class_of_token[ids] = torch.arange(len(ids), device=ids.device)
        offsets = torch.stack([torch.ones_like(used), (counts[used] / counts.sum()).log()], dim=1)
        self.packing = packing
        self.register_buffer("vectors", vectors_of(ids), persistent=False)
        self.register_buffer("offsets", torch.cat([offsets.new_zeros(1, 2), offsets]), persistent=False)
        self.register_buffer("class_of_token", class_of_token, persistent=False)
        # The table's directions are arbitrary, so they can name one word but not a kind, such as "a colour".
        self.kinds = nn.Parameter(0.02 * torch.randn(len(ids), self.packing.width))

    def expected(self, reading: Reading) -> Tensor:
        return self.mean(self._queries_of(reading))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        return self.cross_entropy(self._queries_of(reading), stored_target)

    @torch.no_grad()
    def inherit(self, earlier: Head) -> None:
        """A token that is new starts as the average one."""
        assert isinstance(earlier, TokenHead)
        before = earlier.class_of_token[:-1]
        known = (before != _NEVER_USED).nonzero()[:, 0]
        self.kinds[:] = earlier.kinds[1:].mean(0)
        self.kinds[0] = earlier.kinds[0]
        self.kinds[self.class_of_token[known]] = earlier.kinds[before[known]].to(self.kinds)

    def _queries_of(self, reading: Reading) -> Tensor:
        # Probabilities need no variance, so that half of the output names the kind of token.
        guess, kind, seen = reading
        return self.queries(guess, guess if kind is None else kind, seen.noisy, seen.precision)

    @property
    def keys(self) -> Tensor:
        return torch.cat([_EMBEDDING_GAIN * self.kinds, self.vectors, self.offsets], dim=1)

    def queries(self, guess: Tensor, kind: Tensor, observed: Tensor, precision: Tensor) -> Tensor:
        """(B, length, 2 width + 2), whose products with the keys are the logits.

        `observed` (B, ...) is the target plus noise of the given precision. The log likelihood of a
        vector e is then precision (observed . e - |e|^2 / 2), and |e|^2 is the width. The network adds
        guess . e. Padding's zero vector would leave it no say there, so a vector of ones stands in.
        """
        guess, kind, observed = map(self.packing.unpack, (guess, kind, observed))
        precision = precision.reshape(-1, 1, 1)
        against_tokens = precision * self.packing.width / 2 + guess.sum(-1, keepdim=True)
        return torch.cat(
            [kind, guess + precision * observed, -against_tokens, torch.ones_like(against_tokens)], dim=-1
        )

    def mean(self, queries: Tensor) -> Tensor:
        """The expected endpoint (B, ...)."""
        if queries.requires_grad:  # For a user's own loss. The passes below give no gradient.
            with full_precision(queries.device):
                return self.packing.pack((queries @ self.keys.T).softmax(-1) @ self.vectors)
        with torch.no_grad(), full_precision(queries.device):
            passes = _softmax_passes(queries.flatten(0, 1), self.keys)
            means = [shares @ self.vectors for shares, _ in passes]
        return self.packing.pack(torch.cat(means).unflatten(0, queries.shape[:2]))

    def cross_entropy(self, queries: Tensor, ids: Tensor) -> Tensor:
        """(B,) for the stored token ids (B, length)."""
        classes, keys = self.class_of_token[ids.long()], self.keys
        with full_precision(queries.device):
            log_sums = _LogSumExp.apply(queries.flatten(0, 1), keys).view_as(ids)
        own = (queries * nn.functional.embedding(classes.clamp(min=0), keys)).sum(-1)
        return ((log_sums - own) * (classes != _NEVER_USED)).mean(1)


class _LogSumExp(torch.autograd.Function):
    """Of queries @ keys.T. Autograd would make several more passes over all the logits."""

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor) -> Tensor:
        shares, log_sums = zip(*_softmax_passes(queries, keys), strict=True)
        context.save_for_backward(queries, keys, *shares)
        return torch.cat(log_sums)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        queries, keys, *passes = context.saved_tensors
        of_keys = keys.new_zeros(keys.T.shape)
        for shares, weighted in zip(passes, (gradient[:, None] * queries).split(len(passes[0])), strict=True):
            of_keys += weighted.T @ shares
        return gradient[:, None] * torch.cat([shares @ keys for shares in passes]), of_keys.T


def _softmax_passes(queries: Tensor, keys: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The softmax and the log-sum-exp of the logits, some rows at a time."""
    logits_per_pass = _LOGITS_PER_PASS.get(queries.device.type, _LOGITS_PER_PASS["other"])
    for chunk in queries.split(max(64, logits_per_pass // len(keys))):
        logits = chunk @ keys.T
        peak = logits.amax(1, keepdim=True)
        # The floor keeps exp away from subnormal numbers, which are very slow.
        weights = logits.sub_(peak).clamp_(min=-40).exp_()
        total = weights.sum(1, keepdim=True)
        yield weights.div_(total), (peak + total.log())[:, 0]

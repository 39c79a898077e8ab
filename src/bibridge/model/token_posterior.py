"""The expected text endpoint, through a probability for each token at each position."""

import torch
from torch import Tensor, nn

from bibridge.codecs.text import PADDING, TextCodec

_NEVER_USED = -1
# On a CPU the logits of one pass should stay in the cache.
_LOGITS_PER_PASS = {"cpu": 2**18, "other": 2**26}


class TokenPosterior(nn.Module):
    """Each position holds a table row or padding, so its expectation is a softmax over those.

    The state's own evidence has a closed form, and the network adds only what the context says.
    Cross-entropy teaches that far sooner than a squared error, and has the same optimum.
    Only the tokens of the training captions are candidates.
    """

    keys: Tensor
    """(classes, width + 1): each candidate's vector, then 1 for a token and 0 for padding."""
    class_of_token: Tensor

    def __init__(self, codec: TextCodec) -> None:
        super().__init__()
        assert codec.table is not None and codec.used_tokens is not None
        ids = torch.cat([codec.used_tokens.new_tensor([PADDING]), codec.used_tokens])
        # One entry more than there are tokens, so that PADDING indexes the last.
        class_of_token = ids.new_full((len(codec.table) + 1,), _NEVER_USED)
        class_of_token[ids] = torch.arange(len(ids), device=ids.device)
        self.packing = codec.packing
        keys = torch.cat([codec.vectors(ids), (ids != PADDING)[:, None]], dim=1)
        self.register_buffer("keys", keys, persistent=False)
        self.register_buffer("class_of_token", class_of_token, persistent=False)

    def queries(self, output: Tensor, observed: Tensor, precision: Tensor) -> Tensor:
        """(B, length, width + 1), whose products with the keys are the logits.

        `observed` (B, ...) is the target plus noise of the given precision. The log likelihood of a
        vector e is then precision (observed . e - |e|^2 / 2), and |e|^2 is the width. The network adds
        output . e. Padding's zero vector would leave it no say there, so a vector of ones stands in.
        """
        output, observed = self.packing.unpack(output), self.packing.unpack(observed)
        precision = precision.reshape(-1, 1, 1)
        against_tokens = precision * self.packing.width / 2 + output.sum(-1, keepdim=True)
        return torch.cat([output + precision * observed, -against_tokens], dim=-1)

    def mean(self, queries: Tensor) -> Tensor:
        """The expected endpoint (B, ...)."""
        return self.packing.pack(self._expected_keys(queries)[0][..., :-1])

    def cross_entropy(self, queries: Tensor, ids: Tensor) -> Tensor:
        """(B,) for the stored token ids (B, length).

        The gradient of a log-sum-exp is the expected key, so the logits need not be kept for backward.
        """
        classes = self.class_of_token[ids.long()]
        expected, log_sum = self._expected_keys(queries)
        log_sum = log_sum + ((queries - queries.detach()) * expected).sum(-1)
        return ((log_sum - (queries * self.keys[classes]).sum(-1)) * (classes != _NEVER_USED)).mean(1)

    @torch.no_grad()
    def _expected_keys(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The softmax average of the keys, and the log-sum-exp of the logits."""
        device = queries.device.type
        rows = max(64, _LOGITS_PER_PASS.get(device, _LOGITS_PER_PASS["other"]) // len(self.keys))
        averages, log_sums = [], []
        with torch.autocast(device, enabled=False):
            for chunk in queries.flatten(0, 1).split(rows):
                logits = chunk @ self.keys.T
                peak = logits.amax(1, keepdim=True)
                # The floor keeps exp away from subnormal numbers, which are very slow.
                weights = logits.sub_(peak).clamp_(min=-40).exp_()
                total = weights.sum(1, keepdim=True)
                averages.append(weights @ self.keys / total)
                log_sums.append(peak + total.log())
        return torch.cat(averages).view_as(queries), torch.cat(log_sums).view(queries.shape[:2])

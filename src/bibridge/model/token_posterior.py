"""The expected text endpoint, through a probability for each token at each position."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.codecs.text import PADDING, TextCodec

_NEVER_USED = -100


class TokenPosterior(nn.Module):
    """Each position holds a table row or padding, so its expectation is a softmax over those.

    The state's own evidence has a closed form, and the network adds only what the context says.
    Cross-entropy teaches that far sooner than a squared error, and has the same optimum.
    """

    vectors: Tensor
    class_of_token: Tensor

    def __init__(self, codec: TextCodec) -> None:
        super().__init__()
        assert codec.table is not None and codec.used_tokens is not None
        ids = torch.cat([codec.used_tokens.new_tensor([PADDING]), codec.used_tokens])
        # One entry more than there are tokens, so that PADDING indexes the last.
        class_of_token = ids.new_full((len(codec.table) + 1,), _NEVER_USED)
        class_of_token[ids] = torch.arange(len(ids), device=ids.device)
        self.packing = codec.packing
        self.register_buffer("vectors", codec.vectors(ids), persistent=False)
        self.register_buffer("class_of_token", class_of_token, persistent=False)

    def logits(self, output: Tensor, observed: Tensor, precision: Tensor) -> Tensor:
        """(B, length, classes), where `observed` (B, ...) is the target plus noise of `precision` (B, ...).

        The log likelihood of a vector e is precision (observed . e - |e|^2 / 2), and |e|^2 is the width.
        """
        query = self.packing.unpack(output + precision * observed)
        cost = (precision.reshape(-1, 1, 1) * self.packing.width / 2).expand(*query.shape[:2], 1)
        is_token = self.vectors.any(dim=1, keepdim=True).float()
        return torch.cat([query, -cost], dim=-1) @ torch.cat([self.vectors, is_token], dim=-1).T

    def mean(self, logits: Tensor) -> Tensor:
        return self.packing.pack(logits.softmax(-1) @ self.vectors)

    def cross_entropy(self, logits: Tensor, ids: Tensor) -> Tensor:
        """(B,) for the stored token ids (B, length)."""
        classes = self.class_of_token[ids.long()]
        losses = F.cross_entropy(
            logits.flatten(0, 1), classes.flatten(), ignore_index=_NEVER_USED, reduction="none"
        )
        return losses.view_as(ids).mean(1)

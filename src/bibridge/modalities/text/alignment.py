"""Blending two captions token by token (Eq. 42)."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import torch
from torch import Tensor

from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.packing import PADDING


def align(before: Sequence[int], after: Sequence[int]) -> list[tuple[int, int]]:
    """Pairs of tokens that stand for each other. PADDING is the partner of one that comes or goes."""
    blocks = SequenceMatcher(a=before, b=after, autojunk=False).get_opcodes()
    return [
        pair
        for _, start, end, after_start, after_end in blocks
        for pair in zip_longest(before[start:end], after[after_start:after_end], fillvalue=PADDING)
    ]


def blend(
    codec: TextCodec, before: Sequence[int], after: Sequence[int], share: float, aligned: bool
) -> Tensor:
    """The text endpoint (1, ...) that lies `share` of the way from one caption to the other.

    The paper pairs tokens by position, so one inserted word turns every later word into its neighbour.
    Aligned, unchanged words stay themselves: the first half of the way has the old caption's slots, and
    the second half the new one's.
    """
    if aligned:
        pairs = [pair for pair in align(before, after) if pair[share >= 0.5] != PADDING]
    else:
        pairs = list(zip_longest(before, after, fillvalue=PADDING))
    ids = codec.pad([[old for old, _ in pairs], [new for _, new in pairs]])
    return codec.between(torch.from_numpy(ids).to(codec.device), share)

"""Calling a user's network, in their own loop or in bibridge's trainer."""

from collections.abc import Callable

import torch
from torch import Tensor

from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.runtime.errors import BibridgeError

PlainNetwork = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""(state, t, source, mode) -> a tensor like the state.

t is (B,) in [0, 1]. mode is (B,) integers: 0 forward and 1 in reverse, plus 2 where the source is withheld,
and is zeros.
"""


def call_plain(
    net: PlainNetwork,
    state: Tensor,
    t: Tensor,
    direction: Direction,
    source: Tensor | None,
    keep: Tensor | None,
) -> Tensor:
    """`t` is () or (B,). The rows that do not `keep` (B,) their source are not shown it."""
    rows = len(state)
    given = (
        torch.full((rows,), source is not None, device=state.device)
        if keep is None
        else keep.to(state.device)
    )
    shown = torch.zeros_like(state) if source is None else source * per_row(given, state)
    mode = 2 * (~given).long() + (direction is Direction.REVERSE)
    # Half precision would round the last times to 1.
    time = t.to(torch.promote_types(state.dtype, torch.float32)).to(state.device).expand(rows).contiguous()
    output = net(state, time, shown, mode)
    if not isinstance(output, Tensor) or output.shape != state.shape:
        got = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise BibridgeError(
            f"The network returned {got} for a state of shape {tuple(state.shape)}. "
            "It must return one tensor of the state's shape."
        )
    return output

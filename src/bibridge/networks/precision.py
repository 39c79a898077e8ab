"""The number format that a network runs in."""

import os
import timeit
from collections.abc import Sequence
from functools import cache, partial

import torch
import torch.nn.functional as F

from bibridge.config.recipe import NetworkSettings
from bibridge.runtime.devices import fast_dtype
from bibridge.runtime.registry import NETWORKS

SWITCH = "BIBRIDGE_CPU_BFLOAT16"
"""1 or 0 overrules the choice on a CPU."""
_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")
# In a smaller network the products are too small a part of the work to pay for converting their factors.
_FEWEST_TOKENS = 16
# Far from both 1 and the 3 of good hardware, so that two runs on one machine choose, and round, alike.
_LEAST_GAIN = 1.6


def network_dtype(
    settings: NetworkSettings, shape: Sequence[int], device: torch.device, rows: int = 1
) -> torch.dtype:
    """Only training gives its `rows`, so that a sample does not depend on what else is in the call."""
    if device.type != "cpu":
        return fast_dtype(device)
    if (asked := os.environ.get(SWITCH)) in ("0", "1"):
        return torch.bfloat16 if asked == "1" else torch.float32
    kind = NETWORKS[settings.kind]
    is_large = (
        settings.width >= kind.least_width_for_bfloat16
        and rows * kind.tokens(settings, shape) >= _FEWEST_TOKENS
    )
    gains = is_large and cpu_has_bfloat16() and bfloat16_gain() >= _LEAST_GAIN
    return torch.bfloat16 if gains else torch.float32


def cpu_has_bfloat16() -> bool:
    """Without the instructions torch emulates it, so slowly that even a trial would be felt."""
    if not hasattr(torch.cpu, "get_capabilities"):
        return torch.cpu._is_avx512_bf16_supported()
    return any(map(torch.cpu.get_capabilities().get, _INSTRUCTIONS))


@cache
def bfloat16_gain() -> float:
    """How many times as fast a layer's product is. Having the instructions does not mean that torch uses them."""
    factors = torch.full((1024, 384), 0.1), torch.full((768, 384), 0.1)
    with torch.autocast("cpu", enabled=False):
        plain, halved = (
            min(timeit.repeat(partial(F.linear, *(x.to(dtype) for x in factors)), number=1, repeat=7))
            for dtype in (torch.float32, torch.bfloat16)
        )
    return plain / halved

"""Parts that the networks share."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_FLOAT32_EPSILON = torch.finfo(torch.float32).eps
# Up to here, two plain products beat the CPU's fused attention kernel.
_SHORT_SEQUENCE = 64


def linear(inputs: int, outputs: int, *, zero: bool = False) -> nn.Linear:
    """Xavier-uniform, or zero so that a residual branch starts switched off."""
    layer = nn.Linear(inputs, outputs)
    (nn.init.zeros_ if zero else nn.init.xavier_uniform_)(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(linear(inputs, hidden), nn.SiLU(), linear(hidden, outputs))


def label_embedding(rows: int, features: int, width: int) -> nn.Module:
    """Of indices below `rows`, or of `features`, whose labels all start alike and so share what they can."""
    return linear(features, width, zero=True) if features else nn.Embedding(rows, width)


def feed_forward(width: int, ratio: int) -> nn.Sequential:
    return nn.Sequential(
        linear(width, ratio * width), nn.GELU(approximate="tanh"), linear(ratio * width, width)
    )


def normalise(h: Tensor) -> Tensor:
    return F.layer_norm(h, h.shape[-1:], eps=1e-6)


def modulate(h: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, h, 1 + scale)


def normalise_and_modulate(h: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """In sampling all rows share their shift and scale, which then fit into the norm's own pass."""
    if len(shift) == 1 and h.device.type == "cpu":
        return F.layer_norm(h, h.shape[-1:], 1 + scale.flatten().to(h), shift.flatten().to(h), eps=1e-6)
    return modulate(normalise(h), shift, scale)


def frequencies(count: int, device: torch.device | None = None) -> Tensor:
    return torch.exp(-math.log(10_000) * torch.arange(count, device=device) / count)


def time_features(time: Tensor, count: int) -> Tensor:
    """(B,) -> (B, count) sinusoids of 1000 t, cosines first."""
    angles = (1000 * time.float())[:, None] * frequencies(count // 2, time.device)
    return torch.cat([angles.cos(), angles.sin()], dim=1)


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int, *, unit_rms: bool = True) -> Tensor:
    """Attention between (B, tokens, width) tensors. `unit_rms` normalises each head's queries and keys."""
    q, k, v = (x.unflatten(-1, (heads, -1)) for x in (queries, keys, values))
    if unit_rms:
        q, k = _unit_rms(q).to(v.dtype), _unit_rms(k).to(v.dtype)
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))  # (B, heads, tokens, head width)
    if q.device.type == "cpu" and k.shape[2] <= _SHORT_SEQUENCE:
        mixed = (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v
    else:
        mixed = F.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)


def _unit_rms(x: Tensor) -> Tensor:
    if x.device.type != "cpu" or x.requires_grad:
        return F.rms_norm(x, x.shape[-1:], eps=_FLOAT32_EPSILON)
    # The CPU has no fused kernel, and this makes half the passes.
    return x * (x.norm(dim=-1, keepdim=True).square() / x.shape[-1] + _FLOAT32_EPSILON).rsqrt()


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, *, unit_rms: bool = True) -> None:
        super().__init__()
        self.heads, self.unit_rms = heads, unit_rms
        self.qkv = linear(width, 3 * width)
        self.out = linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        q, k, v = self.qkv(h).chunk(3, dim=-1)
        return self.out(attend(q, k, v, self.heads, unit_rms=self.unit_rms))


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.out = (linear(width, width) for _ in range(4))

    def forward(self, h: Tensor, memory: Tensor, rows: Tensor | None = None) -> Tensor:
        """Row i of h (B, T, D) reads row `rows[i]` of the memory, or else row i."""
        keys, values = self.k(memory), self.v(memory)
        if rows is not None:
            keys, values = keys[rows], values[rows]
        return self.out(attend(self.q(h), keys, values, self.heads))

    def of_constant(self, token: Tensor) -> Tensor:
        """Where every token of the memory is the same, the attention weights cannot matter."""
        return self.out(self.v(token))

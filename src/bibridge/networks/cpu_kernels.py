"""Faster ways to the same numbers, for float32 on a CPU, where each pass over an activation is dear."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_GELU_SLOPE, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715
_HAS_FUSED_LINEAR = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def suit(x: Tensor) -> bool:
    return x.device.type == "cpu" and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def compiled_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Apart from the product, the bias fuses into whatever comes next."""
    return _AddBias.apply(F.linear(x, weight), bias)


def linear_and_gelu(x: Tensor, layer: nn.Linear) -> Tensor:
    """With the tanh form of GELU. torch's own spends longer on tanh than either of these on everything."""
    if torch.compiler.is_compiling():
        x = layer(x)
        return x * torch.sigmoid(x * (_GELU_SLOPE + _GELU_SLOPE * _GELU_CUBIC * x * x))
    if _HAS_FUSED_LINEAR and torch.backends.mkldnn.enabled and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(x, layer.weight, layer.bias, "gelu", [], "tanh")
    return F.gelu(layer(x), approximate="tanh")


class _AddBias(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, bias: Tensor) -> Tensor:
        return x + bias

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, _sum_rows(gradient)


@torch.library.custom_op("bibridge::sum_rows", mutates_args=(), device_types="cpu")
def _sum_rows(x: Tensor) -> Tensor:
    """The compiler's own sum walks down each column, and misses the cache at every step."""
    rows = x.reshape(-1, x.shape[-1])
    return rows.new_ones(len(rows)) @ rows


_sum_rows.register_fake(lambda x: x.new_empty(x.shape[-1]))

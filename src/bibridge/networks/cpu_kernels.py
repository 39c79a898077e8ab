"""Faster ways to the same numbers, for float32 on a CPU, where each pass over an activation is dear."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_GELU_SLOPE, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715
_CAPABILITY = torch.backends.cpu.get_cpu_capability()
_PROCESSOR = (
    torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
)
_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and _CAPABILITY.startswith("AVX")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
# torch multiplies with MKL, which reaches half of oneDNN's rate on AMD's processors with AVX-512.
# The name decides, and not a trial, so that two runs on one machine round alike.
_ONEDNN_IS_FASTER = _HAS_ONEDNN and _CAPABILITY == "AVX512" and "AMD" in _PROCESSOR
# Below this many multiply-adds, calling oneDNN takes longer than it saves.
_LEAST_WORK = 2**22


def suit(x: Tensor) -> bool:
    return x.device.type == "cpu" and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` on any device, where no gradient is wanted."""
    if x.device.type == "mps":  # torch 2.8 gives wrong numbers there for a transposed weight.
        return F.linear(x.contiguous(), weight.contiguous(), bias)
    if not _prefers_onednn(x, weight):
        return F.linear(x, weight, bias)
    # oneDNN is fast only for a whole matrix or its transpose.
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if torch.compiler.is_compiling():
        # Apart from the product, the bias fuses into whatever comes next.
        multiply = _opaque_product if _ONEDNN_IS_FASTER else F.linear
        return _AddBias.apply(multiply(x, weight), bias)
    return _Linear.apply(x, weight, bias) if _prefers_onednn(x, weight) else F.linear(x, weight, bias)


def linear_and_gelu(x: Tensor, layer: nn.Linear) -> Tensor:
    """With the tanh form of GELU. torch's own spends longer on tanh than either of these on everything."""
    if torch.compiler.is_compiling():
        x = layer(x)
        return x * torch.sigmoid(x * (_GELU_SLOPE + _GELU_SLOPE * _GELU_CUBIC * x * x))
    if _HAS_ONEDNN and torch.backends.mkldnn.enabled and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(
            x, layer.weight, layer.bias.contiguous(), "gelu", [], "tanh"
        )
    return F.gelu(layer(x), approximate="tanh")


def _prefers_onednn(x: Tensor, weight: Tensor) -> bool:
    is_large = x.numel() * len(weight) >= _LEAST_WORK
    return _ONEDNN_IS_FASTER and is_large and bool(torch.backends.mkldnn.enabled) and suit(x)


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


def _remember_factors(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])


def _factor_gradients(context: Any, gradient: Tensor, multiply: Any) -> tuple[Tensor | None, Tensor | None]:
    (x, weight), (of_x, of_weight, *_) = context.saved_tensors, context.needs_input_grad
    return (
        multiply(gradient, weight.T) if of_x else None,
        multiply(_rows(gradient).T, _rows(x).T) if of_weight else None,
    )


class _Linear(torch.autograd.Function):
    """torch has no gradient for oneDNN's product. This gives the first only, and forbids changing the output."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *_factor_gradients(context, gradient, product), _rows(gradient).sum(0)


@torch.library.custom_op("bibridge::product", mutates_args=(), device_types="cpu")
def _opaque_product(x: Tensor, weight: Tensor) -> Tensor:
    """The compiler would turn a product that it can see back into MKL's."""
    return product(x, weight)


_opaque_product.register_fake(lambda x, weight: x.new_empty(*x.shape[:-1], len(weight)))
_opaque_product.register_autograd(
    lambda context, gradient: _factor_gradients(context, gradient, _opaque_product),
    setup_context=_remember_factors,
)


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
    rows = _rows(x)
    return rows.new_ones(len(rows)) @ rows


_sum_rows.register_fake(lambda x: x.new_empty(x.shape[-1]))

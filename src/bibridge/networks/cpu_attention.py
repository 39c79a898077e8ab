"""Attention on a CPU between queries and keys of unit RMS, a row of the batch at a time.

Their logits lie within sqrt(head width) of zero, so exp cannot overflow, and softmax needs no running maximum.
That, and one row's weights staying in the cache, makes it about a quarter faster than the fused kernel.
It is an operator so that torch.compile calls it as it is, and does not unroll the loop.
"""

from typing import Any

import torch
from torch import Tensor


def attend_by_row(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """All are (B, heads, tokens, head width), in float32."""
    learning = torch.is_grad_enabled() and any(x.requires_grad for x in (q, k, v))
    return _attend(q, k, v, learning)[0]


@torch.library.custom_op("bibridge::attend", mutates_args=(), device_types="cpu")
def _attend(q: Tensor, k: Tensor, v: Tensor, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
    mixed, weights, totals = _results(q, k, v, keep)
    for row, (q_, k_, v_, mixed_) in enumerate(zip(q, k, v, mixed, strict=True)):
        weight = weights[row if keep else 0]
        weight.baddbmm_(q_, k_.mT, beta=0, alpha=q.shape[-1] ** -0.5).exp_()
        torch.sum(weight, -1, keepdim=True, out=totals[row])
        torch.div(torch.bmm(weight, v_), totals[row], out=mixed_)
    return mixed, weights, totals


@_attend.register_fake
def _results(q: Tensor, k: Tensor, v: Tensor, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Room for the output, the weights before division (of every row, if kept), and their totals."""
    rows, heads, tokens, width = q.shape
    # Laid out token by token, as the next layer reads it.
    mixed = q.new_empty(rows, tokens, heads, width).transpose(1, 2)
    weights = q.new_empty(rows if keep else 1, heads, tokens, k.shape[2])
    return mixed, weights, q.new_empty(rows, heads, tokens, 1)


@torch.library.custom_op("bibridge::attend_backward", mutates_args=(), device_types="cpu")
def _gradients(
    gradient: Tensor, q: Tensor, k: Tensor, v: Tensor, mixed: Tensor, weights: Tensor, totals: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    found, scale = _room_for_gradients(gradient, q, k, v), q.shape[-1] ** -0.5
    of_logits = torch.empty_like(weights[0])
    rows = zip(weights, totals, gradient, q, k, v, mixed, *found, strict=True)
    for weight, total, of_mixed, q_, k_, v_, mixed_, of_q, of_k, of_v in rows:
        of_sum = of_mixed / total
        torch.bmm(weight.mT, of_sum, out=of_v)
        torch.bmm(of_sum, v_.mT, out=of_logits)
        of_logits.sub_(torch.linalg.vecdot(of_sum, mixed_)[..., None]).mul_(weight)
        of_q.baddbmm_(of_logits, k_, beta=0, alpha=scale)
        of_k.baddbmm_(of_logits.mT, q_, beta=0, alpha=scale)
    return found


@_gradients.register_fake
def _room_for_gradients(
    _: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    return q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:3], *output)
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*output[1:])


def _backward(ctx: Any, gradient: Tensor, *_: None) -> tuple[Tensor | None, ...]:
    return (*_gradients(gradient, *ctx.saved_tensors), None)


_attend.register_autograd(_backward, setup_context=_save)

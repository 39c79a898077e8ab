"""Muon (Jordan et al. 2024): momentum, orthogonalised.

torch.optim.Muon works in bfloat16 on every device, which makes it hundreds of times slower on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from bibridge.runtime.devices import fast_dtype
from bibridge.runtime.sliced_tensors import is_sharded, my_slice, sharded_like, whole

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
# Columns for each row. A 3x3 convolution has 9.
_WIDE = 8


class Muon(torch.optim.Optimizer):
    def __init__(
        self,
        matrices: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """`dtype` is what a CPU orthogonalises in."""
        self._dtype = dtype
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        # Matrices of one shape are orthogonalised as one batch.
        super().__init__(
            [{"params": group} for group in by_shape.values()], {"lr": lr, "weight_decay": weight_decay}
        )

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # A flow never reads its condition, so its cross-attention has matrices without a gradient.
            matrices = [matrix for matrix in group["params"] if matrix.grad is not None]
            if not matrices:
                continue
            rows, columns = matrices[0].shape
            updates, slices = self._updates(matrices), [my_slice(matrix) for matrix in matrices]
            if group["weight_decay"]:
                torch._foreach_mul_(slices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(slices, updates, alpha=-group["lr"] * max(1, rows / columns) ** 0.5)

    def _updates(self, matrices: list[nn.Parameter]) -> list[Tensor]:
        if not is_sharded(matrices[0]):
            return list(orthogonalise(torch.stack(self._nesterov(matrices)), self._dtype))
        # Orthogonalising needs the whole matrix, so under FSDP one at a time is put together.
        return [
            my_slice(
                sharded_like(matrix, orthogonalise(whole(self._nesterov([matrix])[0])[None], self._dtype)[0])
            )
            for matrix in matrices
        ]

    def _nesterov(self, matrices: list[nn.Parameter]) -> list[Tensor]:
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        gradients = [matrix.grad for matrix in matrices if matrix.grad is not None]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        return list(torch._foreach_lerp(gradients, momenta, _MOMENTUM))


def orthogonalise(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """(N, rows, columns) with the same singular vectors and singular values near 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(
        dtype if matrices.is_cpu else fast_dtype(matrices.device)
    )
    if x.is_cpu and x.dtype == torch.float32 and x.shape[2] >= _WIDE * x.shape[1]:
        return (_whitener(x @ x.mT) @ x).to(matrices.dtype)
    a, b, c = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


def _whitener(gram: Tensor) -> Tensor:
    """(N, rows, rows): the product of all the iterations' factors, which depend on the Gram matrix alone.

    This leaves two products with the wide matrix in place of ten. It squares the condition number, so it needs float32.
    """
    a, b, c = _QUINTIC

    def factor_of(gram: Tensor) -> Tensor:
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        return factor

    product = factor = factor_of(gram)
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = factor_of(gram)
        product = factor @ product
    return product

"""Tensors of which each process holds a slice, under FSDP. Ordinary ones pass through."""

from typing import Any

from torch import Tensor


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "full_tensor")


def whole(tensor: Any) -> Tensor:
    """Every process must call it."""
    return tensor.full_tensor() if is_sharded(tensor) else tensor


def my_slice(tensor: Any) -> Tensor:
    return tensor.to_local() if is_sharded(tensor) else tensor


def sharded_like(model: Any, tensor: Tensor) -> Tensor:
    """This process's slice of a whole `tensor` that every process has, cut as `model` is."""
    if not is_sharded(model) or tensor.shape != model.shape:
        return tensor
    from torch.distributed.tensor import DTensor

    mesh = model.device_mesh
    pieces, rank = tensor.chunk(mesh.size()), mesh.get_local_rank()
    piece = (pieces[rank] if rank < len(pieces) else tensor[:0]).to(model.device, copy=True)
    return DTensor.from_local(piece, mesh, model.placements, shape=model.shape, stride=model.stride())

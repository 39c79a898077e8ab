"""FSDP: each process holds a slice of every weight. The helpers pass ordinary tensors through."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from bibridge.model.predictor import NetworkPredictor
from bibridge.runtime.processes import Processes


def shard_networks(predictor: NetworkPredictor, processes: Processes) -> None:
    """In place, and onto the device. A block is whole only while it runs."""
    # These take a second to import, and one process has no need of them.
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method

    mesh = DeviceMesh.from_group(processes.group, processes.device.type)
    for network in predictor.networks:
        for module in (*blocks_of(network), network):
            fully_shard(module, mesh=mesh, reshard_after_forward=True)
    for head in (head for head in predictor.heads if list(head.parameters())):
        # One optimiser cannot mix whole weights with slices.
        fully_shard(head, mesh=mesh, reshard_after_forward=True)
        for method in ("losses", "expected"):
            register_fsdp_forward_method(head, method)


def blocks_of(network: nn.Module) -> list[nn.Module]:
    return list(getattr(network, "blocks", ()))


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


def gathered(tensors: Mapping[str, Tensor], keep: bool) -> dict[str, Tensor]:
    """Whole tensors where `keep`, and nothing elsewhere. They go to the CPU one by one, to spare the device."""
    kept = {}
    for name, tensor in tensors.items():
        full = whole(tensor)
        if keep:
            kept[name] = full.cpu() if is_sharded(tensor) else full
    return kept

"""FSDP: each process holds a slice of every weight."""

from collections.abc import Mapping

from torch import Tensor, nn

from bibridge.model.predictor import NetworkPredictor
from bibridge.runtime.processes import Processes
from bibridge.runtime.sliced_tensors import is_sharded, whole


def shard_networks(predictor: NetworkPredictor, processes: Processes) -> None:
    """In place, and onto the device. A block is whole only while it runs."""
    # These take a second to import, and one process has no need of them.
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method

    mesh = DeviceMesh.from_group(processes.group, processes.device.type)
    for network in predictor.networks:
        for module in (*blocks_of(network), network):
            fully_shard(module, mesh=mesh, reshard_after_forward=True)
    for reader in predictor.readers:
        fully_shard(reader, mesh=mesh, reshard_after_forward=True)
    for head in (head for head in predictor.heads if list(head.parameters())):
        # One optimiser cannot mix whole weights with slices.
        fully_shard(head, mesh=mesh, reshard_after_forward=True)
        for method in ("losses", "expected", "losses_in_turn", "expected_in_turn", "summary"):
            if hasattr(head, method):
                register_fsdp_forward_method(head, method)


def blocks_of(network: nn.Module) -> list[nn.Module]:
    return list(getattr(network, "blocks", ()))


def gathered(tensors: Mapping[str, Tensor], keep: bool) -> dict[str, Tensor]:
    """Whole tensors where `keep`, and nothing elsewhere. They go to the CPU one by one, to spare the device."""
    kept = {}
    for name, tensor in tensors.items():
        full = whole(tensor)
        if keep:
            kept[name] = full.cpu() if is_sharded(tensor) else full
    return kept

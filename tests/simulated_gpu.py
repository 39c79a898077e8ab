"""A second device that computes on the CPU, and refuses what a real one refuses.

Its tensors say that they are on "cuda" or "mps", so the code takes the branches that it takes there. It raises
for tensors of two devices in one operation, for float64 and uneven pooling on "mps", and for any traffic with the
host while a CUDA graph is captured. A graph replays the recorded kernels on the recorded memory.
"""

from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"}
_SHAPED_BY_DATA = {"nonzero", "unique", "masked_select", "bincount"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_OF_FIRST_ALONE = {"view_as", "expand_as", "reshape_as", "__get__"}
_UNTOUCHED = {"device", "_parse_to", "_has_compatible_shallow_copy_type", "__set__", "backward"}


class DeviceFault(BaseException):
    """Not an Exception, so that no fallback can hide it."""


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "is_simulated")


def tensors_in(*things):
    return [leaf for leaf in tree_leaves(things) if isinstance(leaf, Tensor)]


class SimulatedGPU(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.capturing, self.replays = torch.device(kind, 0), False, 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = getattr(function, "__name__", ""), dict(keywords or {})
        if name in _UNTOUCHED:
            return function(*arguments, **keywords)
        if name == "__get__" and is_there(arguments[0]):
            told = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            if (field := function.__self__.__name__) in told:
                return told[field]
        if name in ("to", "cpu"):
            return self._moved(*arguments, *["cpu"] * (name == "cpu"), **keywords)
        if name == "adaptive_avg_pool2d" and self.device.type == "mps" and is_there(arguments[0]):
            sides = zip(arguments[0].shape[-2:], np.broadcast_to(arguments[1], 2), strict=True)
            if any(before % after for before, after in sides):
                raise DeviceFault("adaptive pooling between sizes that do not divide")
        given = tensors_in(arguments[:1] if name in _OF_FIRST_ALONE else (arguments, keywords))
        there = any(map(is_there, given))
        if keywords.get("device") is not None:
            there, keywords["device"] = torch.device(keywords["device"]).type != "cpu", "cpu"
        elif there:
            self._check(name, given)
        if name == "copy_":
            there = is_there(given[0])
        if name in ("tensor", "as_tensor", "new_tensor") and there and not tensors_in(arguments[-1]):
            self._refuse_in_graph("a copy from the host")
        result = function(*arguments, **keywords)
        if name == "as_tensor" and given and is_there(given[0]) != there:
            result = result.clone()
        return self.placed(result) if there else result

    def placed(self, result):
        for tensor in tensors_in(result):
            if tensor.dtype == torch.float64 and self.device.type == "mps":
                raise DeviceFault("mps has no float64")
            tensor.untyped_storage().is_simulated = True
        return result

    def _moved(self, tensor, *arguments, copy=False, **keywords):
        device, dtype, *_ = torch._C._nn._parse_to(*arguments, **keywords)
        there = is_there(tensor) if device is None else device.type != "cpu"
        there = there or any(map(is_there, tensors_in(arguments)))
        crosses = there != is_there(tensor)
        if crosses:
            self._refuse_in_graph("a copy between the host and the device")
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return self.placed(result) if there else result

    def _check(self, name, given):
        if name in ("numpy", "__array__"):
            raise DeviceFault("numpy cannot read a tensor on the device")
        by_mask = name in _INDEXING and any(index.dtype == torch.bool for index in given[1:])
        if name in _READS | _SHAPED_BY_DATA or by_mask:
            self._refuse_in_graph(f"{name}, which waits for the device,")
        if on_host := [tensor for tensor in given if tensor.ndim and not is_there(tensor)]:
            are_indices = name in _INDEXING and not any(map(torch.is_floating_point, on_host))
            if name != "copy_" and not (are_indices and is_there(given[0])):
                raise DeviceFault(f"{name} got tensors on two devices")
            self._refuse_in_graph("a copy from the host")

    def _refuse_in_graph(self, what):
        if self.capturing:
            raise DeviceFault(f"there is {what} inside a graph")


class Graph(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.kernels = gpu, []

    def __torch_dispatch__(self, kernel, types, arguments=(), keywords=None):
        with torch._C.DisableTorchFunction():
            result = kernel(*arguments, **keywords or {})
        self.kernels.append((kernel, arguments, keywords or {}, tensors_in(result)))
        return result

    def capture_begin(self, **_):
        self.gpu.capturing = True
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        self.gpu.capturing = False

    def replay(self):
        self.gpu.replays += 1
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for kernel, arguments, keywords, outputs in self.kernels:
                if kernel.is_view or torch.Tag.inplace_view in kernel.tags:
                    continue
                for output, new in zip(outputs, tensors_in(kernel(*arguments, **keywords)), strict=True):
                    if output.data_ptr() != new.data_ptr():
                        output.data.copy_(new)


@contextmanager
def simulated(kind):
    """Within it, `kind` is the best device present."""
    gpu, generator, clip = SimulatedGPU(kind), torch.Generator, torch.nn.utils.clip_grad_norm_

    class AnyGenerator(generator):
        def __new__(cls, device="cpu"):
            return generator()

    def clipped(*arguments, **keywords):
        with torch._C.DisableTorchFunction():  # It asks C++ for the devices, which knows the truth.
            return gpu.placed(clip(*arguments, **keywords))

    answers = {"is_available": True, "device_count": 1, "get_rng_state": None, "set_rng_state": None}
    if kind == "cuda":
        answers |= {"is_bf16_supported": False, "is_current_stream_capturing": False, "current_device": 0}
        answers |= {"max_memory_allocated": 0, "get_device_properties": MagicMock(total_memory=1)}
        answers |= dict.fromkeys(("device", "stream"), nullcontext())
        answers |= dict.fromkeys(("Stream", "current_stream", "synchronize", "empty_cache"), MagicMock())
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(getattr(torch, kind), name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
        patch.setattr(torch.cuda, "CUDAGraph", lambda: Graph(gpu))
        patch.setattr(torch, "Generator", AnyGenerator)
        patch.setattr(Tensor, "pin_memory", lambda tensor: tensor)
        patch.setattr(torch.nn.utils, "clip_grad_norm_", clipped)
        patch.setattr("bibridge.runtime.cuda_graphs._side_stream", MagicMock())
        try:
            with gpu:
                yield gpu
        finally:
            from bibridge.core.times import _noise_table

            _noise_table.cache_clear()  # It holds tensors of the device.

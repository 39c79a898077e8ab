"""Replaying a function as one CUDA graph. A small network is otherwise bound by launching its kernels."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from bibridge.runtime.errors import first_line, warn

# A graph keeps its memory to itself. Work that needs more than this gains little from one anyway.
_LARGEST_SHARE_OF_MEMORY = 0.2
SWITCH = "BIBRIDGE_CUDA_GRAPHS"


def uses_graphs(device: torch.device) -> bool:
    """Only on request, for as long as tests/test_cuda.py has not passed with them on a GPU."""
    return device.type == "cuda" and os.environ.get(SWITCH) == "1"


class Graphed:
    """`function` of tensors whose shapes never change, with no host synchronisation inside.

    The first `warm_up` calls run it as it is. Arguments may be on the CPU, or None.
    """

    _can_capture = True

    def __init__(self, function: Callable[..., Tensor], device: torch.device, warm_up: int) -> None:
        self._function, self._device, self._warm_up = function, device, warm_up
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor | None] = []
        self._output: Tensor | None = None

    def __call__(self, *arguments: Tensor | None) -> Tensor:
        self._inputs = self._inputs or [
            None if value is None else torch.empty_like(value, device=self._device) for value in arguments
        ]
        for buffer, value in zip(self._inputs, arguments, strict=True):
            if buffer is not None and value is not None:
                buffer.copy_(value, non_blocking=True)
        with torch.cuda.device(self._device):
            if self._graph is None:
                self._run_or_capture()
            if self._graph is not None:
                self._graph.replay()
        assert self._output is not None
        return self._output.clone()

    def _run_or_capture(self) -> None:
        main, side = torch.cuda.current_stream(), _side_stream(torch.cuda.current_device())
        self._warm_up -= 1
        side.wait_stream(main)
        with torch.cuda.stream(side):
            if self._warm_up == -1 and Graphed._can_capture and _has_room():
                self._capture()
            if self._graph is None:
                self._output = self._function(*self._inputs)
        main.wait_stream(side)

    def _capture(self) -> None:
        """Capturing runs no kernel, so a failure leaves nothing half done and costs only speed."""
        try:
            with _capturing() as graph:
                self._output = self._function(*self._inputs)
            self._graph = graph
        except RuntimeError as error:
            Graphed._can_capture = False
            # Ending a spoiled capture raises too, and hides the cause.
            cause = first_line(error.__context__ or error)
            warn(f"A CUDA graph could not be captured ({cause}). Going on without graphs, more slowly.")


@contextmanager
def _capturing() -> Iterator[torch.cuda.CUDAGraph]:
    """`torch.cuda.graph`, without the garbage collection that would cost more than a short path does."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()  # The memory of graphs that are gone comes back only so.
    graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    gc.disable()  # Destroying an older graph now would spoil this one.
    try:
        # The reading thread goes on pinning memory meanwhile.
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            yield graph
        finally:
            graph.capture_end()
    finally:
        if collecting:
            gc.enable()


def _has_room() -> bool:
    total = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return torch.cuda.max_memory_allocated() < _LARGEST_SHARE_OF_MEMORY * total


@cache
def _side_stream(index: int) -> torch.cuda.Stream:
    """Capture needs a stream of its own, and each new one costs cuBLAS a workspace."""
    return torch.cuda.Stream(index)

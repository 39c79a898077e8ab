"""Choosing the device and the precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bibridge.runtime.errors import BibridgeError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else the best one present: CUDA, then MPS, then the CPU."""
    present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if name is None or name == "auto":
        return torch.device(present[0])
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in present:
        raise BibridgeError(f"There is no device {str(name)!r} here. Use {' or '.join(present)}.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise BibridgeError(
            f"There is no device {device}: this machine has {torch.cuda.device_count()} GPUs, numbered from 0. "
            "Name one of those, or just cuda."
        )
    return device


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it. An AVX2 CPU emulates it hundreds of times slower."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=dtype == torch.bfloat16)


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    """Whether float32 products on CUDA may use TensorFloat-32. The caller's own choice is put back."""
    matmul = torch.backends.cuda.matmul
    value: bool | str
    try:
        switch, value, before = "allow_tf32", enabled, matmul.allow_tf32
    except RuntimeError:  # torch refuses to read the older switch once the caller has set the newer one.
        switch, value, before = "fp32_precision", "tf32" if enabled else "ieee", matmul.fp32_precision
    setattr(matmul, switch, value)
    try:
        yield
    finally:
        setattr(matmul, switch, before)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """For the small products whose large terms cancel."""
    with torch.autocast(device.type, enabled=False), tf32(False):
        yield

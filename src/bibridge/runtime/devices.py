"""Choosing the device and the precision."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from bibridge.runtime.errors import BibridgeError

# The switches for each backend, CUDA's and then the CPU's, which torch has since 2.9 beside its older single one.
_MATMUL_SWITCHES: list[Any] = (
    [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]
    if hasattr(torch.backends.mkldnn, "matmul")
    else []
)
_switching = threading.Lock()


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
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """For code that takes no generator: its draws on the CPU and on `device` depend on `seed` alone.

    The caller's state is put back. `torch.manual_seed` would also reseed the devices whose state is not.
    """
    others = [] if device is None or device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=others[0].type if others else "cuda"):
        torch.default_generator.manual_seed(seed % 2**63)
        for other in others:
            state = torch.Generator(other).manual_seed(seed % 2**63).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    """Float32 products are exact, or use TensorFloat-32 on CUDA if `enabled`. The caller's choice is put back."""
    with _switching:
        restore = None if _has_precision(enabled) else _set_precision(enabled)
    try:
        yield
    finally:
        if restore:
            with _switching:
                restore()


def _has_precision(tf32: bool) -> bool:
    if not _MATMUL_SWITCHES:
        return torch.get_float32_matmul_precision() == ("high" if tf32 else "highest")
    cuda, cpu = (switch.fp32_precision for switch in _MATMUL_SWITCHES)
    return (cuda == "tf32") == tf32 and cpu in ("none", "ieee")


def _set_precision(tf32: bool) -> Callable[[], None]:
    """Returns what undoes it."""
    newer = [switch.fp32_precision for switch in _MATMUL_SWITCHES]
    for switch in _MATMUL_SWITCHES:
        switch.fp32_precision = "ieee"  # With any other value, torch may refuse to read the older switch.
    older = torch.get_float32_matmul_precision()
    torch.backends.cuda.matmul.allow_tf32 = tf32  # Sets the older switch and CUDA's, so that they agree.

    def restore() -> None:
        torch.set_float32_matmul_precision(older)
        for switch, value in zip(_MATMUL_SWITCHES, newer, strict=True):
            # An unset switch reads as the wider one that it follows, and must go on following it.
            switch.fp32_precision = "none"
            if switch.fp32_precision != value:
                switch.fp32_precision = value

    return restore


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """For the small products whose large terms cancel."""
    with torch.autocast(device.type, enabled=False), tf32(False):
        yield

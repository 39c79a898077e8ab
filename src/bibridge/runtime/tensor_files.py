"""Tensors on disk: safetensors, which runs no code when it is opened."""

import errno
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, float16

from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import atomic


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        # safetensors makes its files private; ours follow the umask, so that a model can be shared.
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(plain, scratch)
        except SafetensorError as error:
            raise OSError(errno.EIO, first_line(error), str(path)) from error
        scratch.chmod(mode)


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise BibridgeError(
            f"{path} is missing or damaged ({first_line(error)}). Copy or download it again."
        ) from error


def widened(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """float16 halves a file, but a CPU computes in float32."""
    return {name: tensor.float() if tensor.dtype == float16 else tensor for name, tensor in tensors.items()}

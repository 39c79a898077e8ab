"""Tensors on disk: safetensors, which runs no code when it is opened."""

import errno
import zlib
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, float16, uint8

from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import atomic

_CHECKSUM = "crc32"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], checksum: bool = True) -> None:
    """The checksum goes in the file's own header, so that no crash can leave the two out of step."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        # safetensors makes its files private; ours follow the umask, so that a model can be shared.
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(plain, scratch, {_CHECKSUM: _checksum(plain)} if checksum else None)
        except SafetensorError as error:
            raise OSError(errno.EIO, first_line(error), str(path)) from error
        scratch.chmod(mode)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Copies, since Windows refuses to replace or delete a file that a tensor is still mapped from."""
    try:
        with safe_open(path, "pt") as file:
            expected = (file.metadata() or {}).get(_CHECKSUM)
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except (OSError, SafetensorError) as error:
        raise BibridgeError(
            f"{path} is missing or damaged ({first_line(error)}). Copy or download it again."
        ) from error
    if expected is not None and expected != _checksum(tensors):
        raise BibridgeError(f"{path} is damaged: it does not match its checksum. Copy or download it again.")
    return tensors


def has_checksum(path: Path) -> bool:
    with safe_open(path, "pt") as file:
        return _CHECKSUM in (file.metadata() or {})


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.reshape(-1).view(uint8).numpy().data, checksum)
    return f"{checksum:08x}"


def widened(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """float16 halves a file, but a CPU computes in float32."""
    return {name: tensor.float() if tensor.dtype == float16 else tensor for name, tensor in tensors.items()}

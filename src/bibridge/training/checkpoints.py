"""Resume state: a folder per checkpoint, written whole or not at all, with checksums."""

import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from torch import Tensor

from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import atomic, discard, read_versioned, write_json
from bibridge.runtime.tensor_files import read_tensors, write_tensors

FORMAT_VERSION = 1
_KEPT = 2

TensorGroups = dict[str, dict[str, Tensor]]


@dataclass
class RunProgress:
    step: int = 0
    seconds: float = 0.0
    best_step: int | None = None
    best_loss: float | None = None
    """The lowest validation loss, where the run stops on it."""
    validations_since_best: int = 0
    has_extra_loss: bool = False


def list_checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 9))


def save_checkpoint(folder: Path, progress: RunProgress, groups: TensorGroups) -> None:
    path = folder / f"step-{progress.step:09d}"
    if path.exists():
        return
    with atomic(path) as scratch:
        checksums = {}
        for name, tensors in groups.items():
            write_tensors(scratch / f"{name}.safetensors", tensors, checksum=False)
            checksums[name] = _checksum(scratch / f"{name}.safetensors")
        header = {"format_version": FORMAT_VERSION, "progress": asdict(progress), "crc32": checksums}
        write_json(scratch / "checkpoint.json", header)
    for old in list_checkpoints(folder)[:-_KEPT]:
        discard(old)


def newest_sound_checkpoint(folder: Path) -> Path | None:
    """Damaged ones that are newer are set aside, with a warning."""
    damaged: dict[Path, str] = {}
    for path in reversed(list_checkpoints(folder)):
        if problem := _damage(path):
            damaged[path] = problem
            continue
        for newer, problem in damaged.items():
            warn(f"The checkpoint {newer} is damaged ({problem}). Going on from {path.name} instead.")
            discard(newer.with_name(f"damaged-{newer.name}"))
            newer.rename(newer.with_name(f"damaged-{newer.name}"))
        return path
    if damaged:
        raise BibridgeError(
            f"Every checkpoint in {folder} is damaged ({'; '.join(damaged.values())}). "
            "Restore one from a backup, or train into another --out."
        )
    return None


def load_checkpoint(path: Path) -> tuple[RunProgress, TensorGroups]:
    header = read_versioned(path / "checkpoint.json", "checkpoint", FORMAT_VERSION)
    groups = {name: read_tensors(path / f"{name}.safetensors") for name in header["crc32"]}
    return RunProgress(**header["progress"]), groups


def _damage(path: Path) -> str | None:
    try:
        # A newer version is no damage: loading refuses it.
        checksums = read_versioned(path / "checkpoint.json", "checkpoint", newest=2**31)["crc32"]
        for name, expected in checksums.items():
            if _checksum(path / f"{name}.safetensors") != expected:
                return f"{name}.safetensors is not as it was written"
    except (BibridgeError, OSError, KeyError) as error:
        return str(error)
    return None


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**24):
            checksum = zlib.crc32(block, checksum)
    return checksum

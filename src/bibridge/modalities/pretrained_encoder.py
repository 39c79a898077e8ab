"""Encoders that keep a copy of a transformers model, so that a folder needs no download to open."""

import tempfile
from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.model.codec import CodecState, Encoder
from bibridge.runtime.errors import import_extra
from bibridge.runtime.pretrained import quiet
from bibridge.runtime.tensor_files import read_tensors, write_tensors

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


def state_of(model: Any, config: dict[str, Any], documents: dict[str, str] | None = None) -> CodecState:
    """In the form that transformers saves, which its later releases read too. The weights become float16."""
    with tempfile.TemporaryDirectory() as folder, quiet(import_extra("transformers", "pretrained")):
        model.save_pretrained(folder)
        tensors = {
            name: tensor.half() if tensor.is_floating_point() else tensor
            for name, tensor in read_tensors(Path(folder, _WEIGHTS)).items()
        }
        return CodecState(
            config, tensors, {_CONFIG: Path(folder, _CONFIG).read_text("utf-8")} | (documents or {})
        )


class PretrainedEncoder(Encoder):
    def __init__(self, state: CodecState) -> None:
        super().__init__(state)
        self._built: dict[torch.device, Any] = {}

    @abstractmethod
    def load(self, folder: str, device: torch.device) -> Any:
        """Its network, from a folder in the form of transformers."""

    def network(self, device: torch.device) -> Any:
        if device not in self._built:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                Path(folder, _CONFIG).write_text(self.state.documents[_CONFIG], "utf-8")
                write_tensors(Path(folder, _WEIGHTS), self.state.tensors, checksum=False)
                self._built[device] = self.load(folder, device)
        return self._built[device]


def as_features(*parts: Tensor) -> np.ndarray:
    """Each part (B, width) is scaled to a mean square of 1, and they are put side by side."""
    return torch.cat([F.rms_norm(part.float(), part.shape[1:]) for part in parts], 1).half().cpu().numpy()

"""The model that a run starts from, to fine-tune it or to distil it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import CONFIG_FILE, load_model
from bibridge.model.hub import locate_model
from bibridge.runtime.stored import read_header


@dataclass(frozen=True)
class Origin:
    model: BridgeModel
    name: str
    fingerprint: str
    """Of what the model holds, so that a copy of it elsewhere is the same origin."""
    is_teacher: bool = False
    folder: Path | None = None

    @classmethod
    def opened(cls, name: str | Path, is_teacher: bool = False) -> Self:
        folder = locate_model(name)
        model = load_model(folder)
        # The history is shared with the model, so it names a folder without the path to it.
        shown = folder.resolve().name if folder == Path(name).expanduser() else str(name)
        # As they were saved, since a migration may change what a codec's fingerprint takes in.
        codecs = read_header(folder / CONFIG_FILE, "model")["codecs"].values()
        fingerprint = _fingerprint(model, (codec["fingerprint"] for codec in codecs))
        return cls(model, shown, fingerprint, is_teacher, folder)

    @classmethod
    def in_memory(cls, model: BridgeModel, is_teacher: bool = False) -> Self:
        fingerprint = _fingerprint(model, (codec.fingerprint() for codec in model.codecs))
        return cls(model, "a pipeline in memory", fingerprint, is_teacher)

    @property
    def identity(self) -> dict[str, str]:
        return {"name": self.name, "fingerprint": self.fingerprint} | (
            {"role": "teacher"} if self.is_teacher else {}
        )

    @property
    def facts(self) -> dict[str, Any]:
        """For the history of the model that continues it."""
        return {"fine_tuned_from": self.name, "origin": self.identity | {"history": self.model.history}}


def _fingerprint(model: BridgeModel, of_codecs: Iterable[str]) -> str:
    digest = hashlib.sha256("".join(of_codecs).encode())
    for name, tensor in sorted(model.predictor.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.float().contiguous().numpy().data)
    return digest.hexdigest()[:16]

"""The model that a run starts from, to fine-tune it or to distil it."""

import hashlib
from pathlib import Path
from typing import Any

from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import load_model
from bibridge.model.hub import locate_model
from bibridge.runtime.errors import BibridgeError


class Origin:
    def __init__(self, model: BridgeModel, name: str, is_teacher: bool = False) -> None:
        self.model, self.name, self.is_teacher = model, name, is_teacher
        self.identity = {"name": name, "fingerprint": _fingerprint(model)}
        self.identity |= {"role": "teacher"} if is_teacher else {}

    @classmethod
    def opened(cls, name: str | Path, out: Path, is_teacher: bool = False) -> "Origin":
        folder = locate_model(name)
        if out.resolve().is_relative_to(folder.resolve()):
            job = "Distilling" if is_teacher else "Fine-tuning"
            raise BibridgeError(f"{job} never changes {name}. Choose an --out outside that folder.")
        # The history is shared with the model, so it names a folder without the path to it.
        shown = folder.resolve().name if folder == Path(name).expanduser() else str(name)
        return cls(load_model(folder), shown, is_teacher)

    @property
    def facts(self) -> dict[str, Any]:
        """For the history of the model that continues it."""
        return {"fine_tuned_from": self.name, "origin": self.identity | {"history": self.model.history}}


def _fingerprint(model: BridgeModel) -> str:
    """Of what the model holds, so that a copy of it elsewhere is the same origin."""
    digest = hashlib.sha256("".join(codec.fingerprint() for codec in model.codecs).encode())
    for name, tensor in sorted(model.predictor.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.float().contiguous().numpy().data)
    return digest.hexdigest()[:16]

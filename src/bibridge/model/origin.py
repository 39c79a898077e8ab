"""The model that a fine-tuning run starts from."""

import hashlib
from pathlib import Path
from typing import Any

from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import load_model
from bibridge.model.hub import FIRST_STARTER, STARTER, locate_model
from bibridge.runtime.errors import BibridgeError


class Origin:
    def __init__(self, name: str | Path, out: Path) -> None:
        folder = locate_model(name)
        if out.resolve().is_relative_to(folder.resolve()):
            raise BibridgeError(f"Fine-tuning never changes {name}. Choose an --out outside that folder.")
        self.model = load_model(folder)
        # The history is shared with the model, so it names a folder without the path to it.
        self.name = folder.resolve().name if folder == Path(name).expanduser() else str(name)
        self.identity = {"name": self.name, "fingerprint": _fingerprint(self.model)}

    @classmethod
    def resumed(cls, name: str | Path, out: Path, before: dict[str, str] | None) -> "Origin":
        """For a run that was begun from the identity `before`, perhaps when `emoji` named another model."""
        origin = cls(name, out)
        if name != STARTER or not before or before["fingerprint"] == origin.identity["fingerprint"]:
            return origin
        first = cls(FIRST_STARTER, out)
        first.name = first.identity["name"] = STARTER
        return first if first.identity["fingerprint"] == before["fingerprint"] else origin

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

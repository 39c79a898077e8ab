"""The folder of a comparison, whatever its data: a model folder a method, and `shared/` for the rest."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter

from bibridge.evaluation.results import Result
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import load_model
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import atomic, remove_partials, require_empty, write_json
from bibridge.runtime.processes import Processes
from bibridge.runtime.registry import CODECS, NETWORKS, TASKS
from bibridge.runtime.stored import FORMAT_VERSION, read_header
from bibridge.runtime.version import VERSION
from bibridge.tasks.methods import Method
from bibridge.training.run_folder import RunFolder

_RESULT = TypeAdapter(Result)


class ComparisonFolder:
    def __init__(self, root: Path, processes: Processes) -> None:
        self.root, self.processes = root, processes
        self.shared, self._is_new = root / "shared", not root.exists()
        self._header = self.shared / "comparison.json"
        if self._header.is_file():
            read_header(self._header, "comparison")
        else:
            require_empty(root, "a bibridge comparison")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the folder's only job."""

        def begin() -> None:
            remove_partials(self.root)
            if not self._header.is_file():
                with atomic(self.shared) as scratch:
                    write_json(scratch / self._header.name, {"format_version": FORMAT_VERSION})

        try:
            with self.processes.locking(self.root):
                self.processes.on_main(begin)
                yield
        except BibridgeError:
            # A job that was refused before any work leaves nothing behind.
            if self._is_new and self.processes.is_main and self._has_only_its_header:
                shutil.rmtree(self.root)
            raise

    @property
    def _has_only_its_header(self) -> bool:
        return {path for path in self.root.rglob("*") if not path.name.startswith(".")} == {
            self.shared,
            self._header,
        }

    def model(self, method: Method) -> Path:
        return self.root / method.name

    @property
    def begun_runs(self) -> list[RunFolder]:
        runs = (RunFolder(path) for path in sorted(self.root.glob("*")) if path.is_dir())
        return [run for run in runs if run.has_checkpoint]

    def score(
        self, method: Method, settings: Mapping[str, Any], score: Callable[[BridgeModel], Result]
    ) -> Result:
        """The method's scores, which are kept until its model, `settings` or bibridge itself change."""
        model, path = load_model(self.model(method)), self.shared / "scores" / f"{method.name}.json"
        key = _digest(model, settings)
        # A plug-in's code may have changed unseen.
        if not _has_plugins(model) and (result := self.processes.on_main(lambda: _kept_result(path, key))):
            say(f"The scores of {method.name} are up to date.")
        else:
            result = score(model.to(self.processes.device))
            content = {"key": key, "result": _RESULT.dump_python(result, mode="json")}
            self.processes.on_main(lambda: write_json(path, content))
        training = {
            "method": method.description,
            "parameters": sum(weight.numel() for weight in model.predictor.parameters()),
            "training_steps": model.history["steps"],
            "training_minutes": round(model.history["minutes"], 1),
        }
        result.facts = training | result.facts
        return result


def _has_plugins(model: BridgeModel) -> bool:
    parts = [TASKS.provider(model.task), NETWORKS.provider(model.config.network.kind)]
    return any([*parts, *(CODECS.provider(codec.kind) for codec in model.codecs)])


def _digest(model: BridgeModel, settings: Mapping[str, Any]) -> str:
    """Of what the model holds, since resuming a finished run writes its files again."""
    codecs = [codec.fingerprint() for codec in model.codecs]
    about = [_code_digest(), model.config.model_dump(), codecs, settings]
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@cache
def _code_digest() -> str:
    """A score can change with any change to the code, and a checkout keeps its version through many."""
    digest = hashlib.sha256(VERSION.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _kept_result(path: Path, key: str) -> Result | None:
    try:
        kept = json.loads(path.read_text(encoding="utf-8"))
        return _RESULT.validate_python(kept["result"]) if kept["key"] == key else None
    except (OSError, ValueError, KeyError, TypeError):  # What is missing or damaged is computed again.
        return None

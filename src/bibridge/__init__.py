"""Bidirectional diffusion bridges: train on pairs, translate both ways.

The names in `__all__` are the public interface. Submodules are internal, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bibridge.runtime.version import VERSION

if TYPE_CHECKING:
    from bibridge.pipeline.pipeline import Pipeline
    from bibridge.runtime.errors import BibridgeError, BibridgeWarning
    from bibridge.tasks.authors.importing import import_checkpoints
    from bibridge.tasks.captions.readers import read_pairs
    from bibridge.tasks.cells.annotating import annotate_fates
    from bibridge.workflows.compare import compare
    from bibridge.workflows.evaluate import evaluate
    from bibridge.workflows.inspect import inspect
    from bibridge.workflows.prepare import prepare
    from bibridge.workflows.theory import mutual_information
    from bibridge.workflows.train import train
    from bibridge.workflows.translate import translate_to_file

__version__ = VERSION
__all__ = [
    "BibridgeError",
    "BibridgeWarning",
    "Pipeline",
    "annotate_fates",
    "compare",
    "evaluate",
    "import_checkpoints",
    "inspect",
    "mutual_information",
    "prepare",
    "read_pairs",
    "train",
    "translate_to_file",
]

# Imported on first use: torch takes seconds, and `bibridge --help` must not wait for it.
_HOMES = {
    "BibridgeError": "runtime.errors",
    "BibridgeWarning": "runtime.errors",
    "Pipeline": "pipeline.pipeline",
    "compare": "workflows.compare",
    "evaluate": "workflows.evaluate",
    "import_checkpoints": "tasks.authors.importing",
    "inspect": "workflows.inspect",
    "prepare": "workflows.prepare",
    "annotate_fates": "tasks.cells.annotating",
    "translate_to_file": "workflows.translate",
    "mutual_information": "workflows.theory",
    "read_pairs": "tasks.captions.readers",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bibridge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bibridge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

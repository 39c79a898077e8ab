"""Bidirectional diffusion bridges: train on pairs, translate both ways.

The public interface is the names in `__all__` here, in `bibridge.core` and in `bibridge.plugins`.
All other modules are internal, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bibridge import built_in  # noqa: F401 - fills the registry
from bibridge.runtime.version import VERSION

if TYPE_CHECKING:
    from bibridge.pipeline.pipeline import Pipeline as Pipeline
    from bibridge.runtime.errors import BibridgeError as BibridgeError
    from bibridge.runtime.errors import BibridgeWarning as BibridgeWarning
    from bibridge.tasks.captions.reading import read_pairs as read_pairs
    from bibridge.tasks.pairs.pairs import Pairs as Pairs
    from bibridge.training.objective import Prediction as Prediction
    from bibridge.workflows.callbacks import TrainingStep as TrainingStep
    from bibridge.workflows.compare import compare as compare
    from bibridge.workflows.distill import distill as distill
    from bibridge.workflows.evaluate import evaluate as evaluate
    from bibridge.workflows.import_checkpoints import import_checkpoints as import_checkpoints
    from bibridge.workflows.inspect import inspect as inspect
    from bibridge.workflows.prepare import prepare as prepare
    from bibridge.workflows.theory import mutual_information as mutual_information
    from bibridge.workflows.train import train as train
    from bibridge.workflows.translate import annotate_fates as annotate_fates
    from bibridge.workflows.translate import translate_to_file as translate_to_file

__version__ = VERSION

# Imported on first use: torch takes seconds, and `bibridge --help` must not wait for it.
_HOMES = {
    "BibridgeError": "runtime.errors",
    "BibridgeWarning": "runtime.errors",
    "Pairs": "tasks.pairs.pairs",
    "Pipeline": "pipeline.pipeline",
    "Prediction": "training.objective",
    "TrainingStep": "workflows.callbacks",
    "compare": "workflows.compare",
    "distill": "workflows.distill",
    "evaluate": "workflows.evaluate",
    "import_checkpoints": "workflows.import_checkpoints",
    "inspect": "workflows.inspect",
    "prepare": "workflows.prepare",
    "annotate_fates": "workflows.translate",
    "translate_to_file": "workflows.translate",
    "mutual_information": "workflows.theory",
    "read_pairs": "tasks.captions.reading",
    "train": "workflows.train",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("core", "plugins"):
        return importlib.import_module(f"bibridge.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'bibridge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bibridge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

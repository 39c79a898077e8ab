"""What a trained model can do. Each task has a subclass, with a method for each verb that its models have."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

from bibridge.core.direction import Direction
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, as_flags
from bibridge.runtime.registry import TASKS, VERBS
from bibridge.sampling.sampling import Choices, Sampling

_NEEDS = {
    "imagine": "text and images",
    "caption": "text and images",
    "edit": "text and images, or of pictures",
    "trace": "text and images, of pictures or of cells",
    "translate": "tables or cells, or of paired pictures",
    "estimate": "paired pictures",
    "fates": "cells",
}
_PUBLIC_NAMES = {"translate_to_file": "translate", "annotate_fates": "fates"}
_DEFAULTS = {"reverse": False, "as_text": False, "counts": False, "align": True, "expression": "auto"}


@dataclass
class Verbs:
    """`Pipeline` documents the verbs. A keyword that several of them take is a field."""

    instead: ClassVar[str]
    """What to tell a user who has asked for a verb that these lack."""
    varies_to_files: ClassVar[bool] = True
    """Whether variations are pictures or texts, which the command can write."""
    sampling: ClassVar[type[Sampling]] = Sampling
    """What runs the model where it is varied."""

    model: BridgeModel
    choices: Choices = field(default_factory=Choices)
    streams: bool = False
    """Whether the caller writes drawings and variations as they come, and so need not hold them all."""
    to_files: bool = False
    """Whether it writes variations and edits, which then keep what only a file can hold, such as a pixel size."""

    def columns(self, direction: Direction) -> list[str] | None:
        return None


@dataclass
class SidedVerbs(Verbs):
    """Of a model that must be told which of its sides it is given."""

    reverse: bool = False

    @property
    def direction(self) -> Direction:
        return Direction.of(self.reverse)


def verbs_of(model: BridgeModel) -> Verbs:
    names = [*(f"{model.task}.{section}" for section in model.config.sections), model.task]
    return (next((VERBS[name] for name in names if name in VERBS), None) or TASKS[model.task].verbs)(model)


def run_verb(model: BridgeModel, verb: str, *arguments: Any, **keywords: Any) -> Any:
    """Each keyword goes to the field or the parameter of its name. A verb or a keyword that is lacking is refused."""
    verbs = verbs_of(model)
    if not hasattr(verbs, verb):
        name = _PUBLIC_NAMES.get(verb, verb)
        raise BibridgeError(
            f"{name} needs a model of {_NEEDS[name]}, but this is one of {TASKS[model.task].description}. "
            f"Name another with --model, or {verbs.instead}."
        )

    def taken(names: Iterable[str]) -> dict[str, Any]:
        return {name: keywords.pop(name) for name in names if name in keywords}

    choices = Choices(**taken(Choices._fields))
    method = getattr(replace(verbs, choices=choices, **taken(each.name for each in fields(verbs))), verb)
    own = taken(inspect.signature(method).parameters)
    if foreign := [name for name, value in keywords.items() if _asks_for_something(name, value)]:
        raise BibridgeError(
            f"{as_flags(foreign)} cannot be used with a model of {TASKS[model.task].description}. "
            f"Leave {'them' if foreign[1:] else 'it'} out."
        )
    return method(*arguments, **own)


def _asks_for_something(name: str, value: Any) -> bool:
    return value is not None and (name not in _DEFAULTS or value != _DEFAULTS[name])

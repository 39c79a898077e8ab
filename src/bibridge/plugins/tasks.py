"""A user's own task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.plugins.registering import register, require_name, require_subclass
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import TASKS
from bibridge.tasks.pairs.pairs import Pairs
from bibridge.tasks.pairs.task import PairTask
from bibridge.tasks.task import Claim

Written = TypeVar("Written", bound="type[Task]")


class Task(ABC):
    """A kind of data that `train`, `inspect`, `evaluate` and `compare` then recognise. It is made with no arguments."""

    defaults: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    """Its changes to the `pairs` preset, as {"network.width": 512}, for runs that name no preset."""

    @abstractmethod
    def claims(self, data: Any) -> bool:
        """Whether DATA is its own. It is asked about the DATA of every job, so it should be quick and choosy."""

    @abstractmethod
    def read(self, data: Any) -> Pairs:
        """The same pairs in the same order at every call. Any keyword-only parameters that you add are its settings."""

    def scores(self, made: list[Any], true: Any, reverse: bool) -> Mapping[str, Any]:
        """For reports: by its label, a number for each sampled item and its true one, where higher is better."""
        return {}


def register_task(name: str) -> Callable[[Written], Written]:
    """A decorator for a subclass of `Task`."""
    require_name(name)

    def decorate(written: Written) -> Written:
        require_subclass(written, Task)
        register(TASKS, name, PluggedInTask(name, written()), written, written.read, kept=False)
        return written

    return decorate


class PluggedInTask(PairTask):
    def __init__(self, name: str, own: Task) -> None:
        self.name = self.noun = self.description = name
        self.own = own

    def claim(self, data: Any, flagged: bool) -> Claim:
        if data is None or isinstance(data, Pairs):
            return Claim.NONE
        return Claim.CERTAIN if self.own.claims(data) else Claim.NONE

    def defaults(self) -> dict[str, Any]:
        return flatten(self.own.defaults)

    def read(self, data: Any, recipe: Recipe) -> Pairs:
        if data is None:
            raise BibridgeError(f"Give DATA: the {self.name} to read.")
        pairs = data if isinstance(data, Pairs) else self.own.read(data, **recipe.options(self.name))
        if not isinstance(pairs, Pairs):
            raise BibridgeError(
                f"The task {self.name} read a {type(pairs).__name__}. It must return bibridge.Pairs."
            )
        return pairs

    def item_scores(self, made: list[Any], true: Any, reverse: bool) -> Mapping[str, Any]:
        return self.own.scores(made, true, reverse)

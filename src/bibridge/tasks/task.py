"""What a workflow may ask about the user's data, so that it never has to ask what kind of data that is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from types import MappingProxyType
from typing import Any

from PIL import Image

from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.sources import Skip
from bibridge.evaluation.scorer import Scorer
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.codec import Codecs
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.processes import Processes
from bibridge.runtime.registry import TASKS
from bibridge.tasks.methods import OWN_BRIDGE, Methods, vector_baselines
from bibridge.tasks.verbs import Verbs
from bibridge.training.trainer import Preview


class Claim(IntEnum):
    """How sure a task is that a DATA argument is its own. The surest one gets it."""

    NONE = 0
    FALLBACK = 1
    LIKELY = 2
    """The data is of a form that it reads."""
    CERTAIN = 3
    """No other task reads data of this form."""
    ASKED = 4
    """The user gave flags or settings that only it has."""
    NAMED = 5
    """Other tasks have those flags too, but what the user gave for them is its kind of thing."""


@dataclass(frozen=True)
class Request:
    """The data as the user gave it, and what they asked of it."""

    data: Any
    overrides: dict[str, Any]
    """The settings that they set, with those that their flags stand for."""
    names_recipe: bool
    processes: Processes
    origin: Origin | None = None
    """The model to fine-tune."""
    scored: BridgeModel | None = None
    """The model to evaluate."""
    older_run: Path | None = None
    """The folder of the run to resume, if an earlier release began it."""

    @property
    def trained_codecs(self) -> Codecs | None:
        """Where there are any, none are fitted."""
        model = self.origin.model if self.origin else self.scored
        return model.codecs if model else None


@dataclass(frozen=True)
class Workspace:
    """A folder that is locked for one job, where it may keep stores."""

    folder: Path
    is_fresh: bool
    """Whether nothing has been learned from those stores yet."""


@dataclass(frozen=True)
class Inspection:
    format: str
    pairs: int
    facts: dict[str, Any]
    skips: list[Skip] = field(default_factory=list)
    problem: str | None = None
    """Why training would refuse the data."""
    sheet: Callable[[], Image.Image | None] = lambda: None


@dataclass(frozen=True)
class Inheritance:
    """What the recipe of a fine-tuning run takes from its task."""

    preset: str
    """For a model whose history has no recipe."""
    shown: dict[str, Any]
    """The settings that the model's files show, which overrule its history."""
    largest_batch: tuple[int, int] = (256, 2048)
    """Without CUDA, and with it."""
    suggested: dict[str, Any] = field(default_factory=dict)
    """Settings for fine-tuning alone, which the user may change."""
    pinned: dict[str, Any] = field(default_factory=dict)
    """Further settings that the user may not change, with their values."""
    released: tuple[str, ...] = ()
    """Settings that are otherwise kept, and that the user may change."""


class Dataset(ABC):
    """The user's data, opened. Whatever can be found wrong without writing anything has been."""

    recipe: Recipe
    """With the settings that the data itself decides."""

    @abstractmethod
    def pairs(self, recipe: Recipe, workspace: Workspace) -> TrainingData: ...

    def shared_pairs(self, recipes: Sequence[Recipe], workspace: Workspace) -> list[TrainingData]:
        """For the methods of a comparison, which share their codecs and their split."""
        return [self.pairs(recipes[0], workspace)] * len(recipes)

    def preview(self, pairs: TrainingData, folder: Path) -> Preview | None:
        return None

    def calibration(self, model: BridgeModel) -> dict[str, Any]:
        """Facts for the history of a finished model, which it measures on validation pairs. It follows `pairs`."""
        return {}

    @abstractmethod
    def scorer(self, options: Any, seed: int) -> Scorer:
        """`options` are what the task's `score_options` gave. In a comparison it follows `shared_pairs`."""


class Task(ABC):
    """One kind of pairing. The registry holds one instance of each."""

    name: str
    noun: str
    """Its data in a word, for messages."""
    description: str
    """Its data in a few words."""
    verbs: type[Verbs]
    usage = "targets = pipe.translate(sources)", "sources = pipe.translate(targets, reverse=True)"
    """A line of Python for each direction, for the model card."""
    preset: str
    """Its one default recipe, for every workflow and under any recipe file that names no base."""
    cuda_preset: str | None = None
    """Stands in for that where there is CUDA."""
    flags: Mapping[str, str] = MappingProxyType({})
    """The keywords of the workflows that say how to read its data, and the setting that each stands for."""
    own_settings: tuple[str, ...] = ()
    """Sections and dotted keys that it reads. A task that does not list them too refuses them."""
    yields_to: tuple[str, ...] = ()
    """Other tasks' flags which show that data of its form is not meant for it."""
    own_presets: tuple[str, ...] = ()
    """Those that suit it, and no task that does not list them too."""
    rank: int | None = None
    """The number of dimensions of an endpoint, where that is known before the codecs are fitted."""
    has_features = False
    """Whether its pairs can carry the features that REPA aligns with."""
    knows_its_data = False
    """Whether a trained model can find its two sides in data that no task would claim for it."""

    @property
    def model_task(self) -> str:
        """The task of the models that it trains."""
        return self.name

    @abstractmethod
    def claim(self, data: Any, flagged: bool) -> Claim:
        """`flagged` says that one of its `flags`, or the setting that one stands for, was given."""

    def is_named_by(self, data: Any, flags: Mapping[str, Any]) -> bool:
        """Whether the values of those of its `flags` that were given show the data to be its own."""
        return False

    def reader(self, claiming: Callable[[], "Task"]) -> "Task":
        """The task that opens new data for one of its models. `claiming` finds the one that claims that data."""
        return self

    def settings_for(self, data: Any, flags: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """DATA, and the settings that the given `flags` stand for."""
        return data, {self.flags[name]: str(value) for name, value in flags.items()}

    def defaults(self) -> dict[str, Any]:
        """Its own changes to its preset, where the user names none."""
        return {}

    @abstractmethod
    def open(self, request: Request, recipe: Recipe) -> Dataset: ...

    def open_for_scoring(self, request: Request, recipe: Recipe) -> Dataset:
        return self.open(request, recipe)

    def retraining(self, model: BridgeModel, options: Any) -> dict[str, Any] | None:
        """The settings of a model to train and score in its place, where `options` ask about data that it saw."""
        return None

    @abstractmethod
    def inspect(self, data: Any, recipe: Recipe) -> Inspection: ...

    def prepare(self, request: Request, recipe: Recipe) -> Callable[[Path], object]:
        """The job of writing a store that any number of runs can train on."""
        raise BibridgeError(
            f"Only captioned images need a store. Give {self.noun} straight to `bibridge train`."
        )

    def inheritance(self, origin: Origin, data: Any) -> Inheritance:
        return Inheritance(self.preset, {})

    def methods(self, recipe: Recipe) -> Methods:
        """What `compare` can train."""
        return Methods([OWN_BRIDGE, *vector_baselines(recipe)])

    score_options: Callable[..., Any]
    """Takes the split and, as keywords, the flags of `evaluate` and `compare` that suit it, and checks them."""


def task_of(model: BridgeModel) -> Task:
    return TASKS[model.task]


def data_name(data: Any) -> str:
    """For a report."""
    if isinstance(data, tuple | list) and all(isinstance(side, str | Path) for side in data):
        return " and ".join(Path(side).name for side in data)
    return str(data) if isinstance(data, str | Path) else "the data in memory"

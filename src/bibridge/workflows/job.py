"""From a workflow's arguments to its task, and to the settings that its flags stand for."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from bibridge.config.presets import (
    as_settings,
    flatten,
    layered,
    load_recipe,
    preset_and_own_settings,
    written_settings,
)
from bibridge.config.recipe import Recipe, default_recipe
from bibridge.data.store import Store, is_store
from bibridge.keywords import BudgetKeywords
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import stored_task
from bibridge.model.origin import Origin
from bibridge.networks.base import require_suitable_network
from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError, as_flags, some_of, warn
from bibridge.runtime.processes import Processes
from bibridge.runtime.registry import MIGRATIONS, NETWORKS, TASKS
from bibridge.tasks.task import Claim, Request, Task

_OF_TRAINING = (*BudgetKeywords.__annotations__, "live", "workers")


@dataclass(frozen=True)
class Job:
    task: Task
    data: Any
    overrides: dict[str, Any]
    """Single settings, with those that the flags stand for."""
    asked: dict[str, Any]
    """Those, over the settings of the user's recipe files."""
    named_preset: str | None
    """The one that the user's recipe is, or builds on."""
    names_recipe: bool
    score_flags: dict[str, Any]
    """Those that say nothing of how to read the data."""
    device: torch.device

    @classmethod
    def of(
        cls,
        data: Any,
        keywords: Mapping[str, Any],
        choose: Callable[[Callable[[], Task]], Task] = lambda claiming: claiming(),
    ) -> Self:
        """`choose` may overrule the task that claims the data. Flags that the task has no use for are refused."""
        flags = given(keywords)
        recipe, task_name, device = (flags.pop(name, None) for name in ("recipe", "task", "device"))
        overrides = as_settings(flags.pop("set", ()))
        overrides |= {f"train.{name}": flags.pop(name) for name in _OF_TRAINING if name in flags}
        (preset, in_files), device = preset_and_own_settings(recipe), choose_device(device)
        in_files, overrides = map(MIGRATIONS["asked"], (in_files, overrides))
        # Not validated yet: a file may make sense only with its overrides, or over the preset of its task.
        written = written_settings(preset, layered(in_files, overrides))
        written = {key: value for key, value in written.items() if value not in (None, "")}
        task = choose(lambda: TASKS[task_name] if task_name else _claiming(data, flags, written))
        data, settings = task.settings_for(
            data, {name: flags.pop(name) for name in task.flags if name in flags}
        )
        scoring = inspect.signature(task.score_options).parameters
        _refuse_flags([name for name in flags if name not in scoring], task)
        _check_settings(task, recipe, in_files, overrides)
        overrides |= settings
        asked = layered(in_files, overrides)
        return cls(task, data, overrides, asked, preset, recipe is not None, flags, device)

    @cached_property
    def processes(self) -> Processes:
        return Processes(self.device)

    @property
    def preset(self) -> str:
        """The one that the user names, or else the default for this kind of data. No setting changes it."""
        if self.named_preset:
            return self.named_preset
        usual = (self.device.type == "cuda" and self.task.cuda_preset) or self.task.preset
        stored = Store(Path(self.data)).codecs if is_store(self.data) else ()
        return next((codec.preset for codec in stored if codec.preset), usual)

    def recipe(self) -> Recipe:
        """For a new run."""
        defaults = {} if self.named_preset else self.task.defaults()
        return self.checked(load_recipe(self.preset, layered(defaults, self.asked)))

    def score_options(self) -> Any:
        return self.task.score_options(**{"split": "test"} | self.score_flags)

    def checked(self, recipe: Recipe) -> Recipe:
        """`recipe`, if it suits the task."""
        task, name = self.task, self.named_preset
        network = NETWORKS[recipe.network.kind]
        if task.rank is not None:
            require_suitable_network(recipe.network, task.rank, task.noun)
        owners = [other.noun for other in _tasks() if name in other.own_presets]
        if owners and name not in task.own_presets:
            raise BibridgeError(
                f"The recipe {name} is for {' and '.join(dict.fromkeys(owners))}, and this data is {task.noun}. "
                "Leave out --recipe, or choose one for this kind of data."
            )
        if recipe.repa.weight and not task.has_features:
            raise BibridgeError(f"REPA needs images, and this data is {task.noun}. Set repa.weight to 0.")
        if recipe.repa.weight and not network.aligns:
            raise BibridgeError(
                f"The network {recipe.network.kind} has no head for REPA. Set repa.weight to 0."
            )
        return recipe

    def require_same_task(self, model: Path, out: Path) -> None:
        """Refuse to resume, in the user's folder `out`, a model of another kind of data."""
        if (earlier := stored_task(model)) not in (None, self.task.model_task):
            kind = TASKS[earlier].description if earlier in TASKS.names() else earlier
            raise BibridgeError(
                f"{out} holds a model of {kind}, and this data is {self.task.noun}. Choose another --out."
            )

    def request(self, origin: Origin | None = None, scored: BridgeModel | None = None) -> Request:
        return Request(self.data, self.overrides, self.names_recipe, self.processes, origin, scored)


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """None, or an empty list, stands for a flag that was left out."""
    return {
        name: value
        for name, value in flags.items()
        if value is not None and not (isinstance(value, tuple | list) and not value)
    }


def _refuse_flags(foreign: list[str], task: Task) -> None:
    if foreign:
        owners = dict.fromkeys(other.noun for other in _tasks() if other.flags.keys() & set(foreign))
        raise BibridgeError(
            f"{as_flags(foreign)} cannot be used with {task.noun}. Leave {'them' if foreign[1:] else 'it'} out"
            + (f", or give {' or '.join(owners)} as the data." if owners else ".")
        )


def _tasks() -> list[Task]:
    return [TASKS[name] for name in TASKS.names()]


def _claiming(data: Any, flags: Mapping[str, Any], written: Mapping[str, Any]) -> Task:
    telling = flags.keys() - {"encoding"}  # Any task may have text files.
    asked = {
        task: {
            name: flags.get(name, written.get(key))
            for name, key in task.flags.items()
            if name in telling or key in written
        }
        for task in _tasks()
    }
    named = {name for own in asked.values() for name in own}
    claims = {
        task: Claim.NAMED if own and task.is_named_by(data, own) else task.claim(data, bool(own))
        for task, own in asked.items()
        if own or named.isdisjoint(task.yields_to)
    }
    surest = max(claims.values())
    first, *others = (task for task, claim in claims.items() if claim == surest)
    if others and surest == Claim.ASKED:
        sides = (f"{as_flags(asked[task])} for {task.noun}" for task in (first, *others))
        raise BibridgeError(
            f"These are for different kinds of data: {'; '.join(sides)}. Give one or the other."
        )
    if others:
        names = " and ".join(task.name for task in (first, *others))
        raise BibridgeError(f"The tasks {names} both claim this data. Name one with --task.")
    if data is None and surest < Claim.ASKED:
        raise BibridgeError("Give DATA, or two tables or two folders of pictures as --source and --target.")
    return first


def _check_settings(
    task: Task, recipe: str | Path | None, in_files: dict[str, Any], overrides: dict[str, Any]
) -> None:
    """Refuse settings that only other tasks read. A recipe file may serve several, so it gets a warning."""
    others = {name for other in _tasks() for name in other.own_settings} - set(task.own_settings)
    defaults = flatten(default_recipe().model_dump())
    idle = [
        key
        for key, value in (in_files | overrides).items()
        if {key, key.partition(".")[0]} & others and key in defaults and str(value) != str(defaults[key])
    ]
    if named := [key for key in idle if key in overrides]:
        raise BibridgeError(
            f"--set {', '.join(named)} cannot be used with {task.noun}. Leave {'them' if named[1:] else 'it'} out."
        )
    if idle:
        warn(f"These settings of {recipe} do nothing with {task.noun}: {some_of(idle)}.")

"""Names for networks, codecs, tasks and sections of settings: bibridge's own, and those of plug-ins."""

import importlib.util
import sys
from functools import cache
from pathlib import Path
from typing import Any

from bibridge.runtime.errors import BibridgeError, did_you_mean, first_line, warn

ENTRY_POINT_GROUP = "bibridge.plugins"


class Registry:
    """A name is only ever looked up. Nothing is imported because a user's file names it."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self._built_in: dict[str, str] = {}
        self._plugged_in: dict[str, tuple[Any, str]] = {}

    def declare(self, places: dict[str, str]) -> None:
        """Our own, each as "module:name". They are imported on first use, so that a job starts quickly."""
        self._built_in |= places

    def require_free(self, name: str, module: str) -> None:
        """A module may register a name again, as a notebook's cell does when it is run twice."""
        owner = "bibridge" if name in self._built_in else self.provider(name)
        if owner not in (None, module):
            raise BibridgeError(f"{owner} already has a {self.noun} named {name!r}. Choose another name.")

    def add(self, name: str, value: Any, module: str) -> None:
        self.require_free(name, module)
        self._plugged_in[name] = value, module

    def forget(self, name: str) -> None:
        self._plugged_in.pop(name, None)

    def provider(self, name: str) -> str | None:
        """The module that registered a plug-in's name. None for any other name."""
        return self._plugged_in[name][1] if name in self._plugged_in else None

    def __contains__(self, name: str) -> bool:
        return name in self._built_in or name in self._plugged_in or name in self.names()

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise BibridgeError(
                f"There is no {self.noun} {name!r}. {did_you_mean(name, self.names())} "
                "If it is a plug-in's, import its module first, or name that with bibridge --plugin."
            )
        if name in self._plugged_in:
            return self._plugged_in[name][0]
        module, _, attribute = self._built_in[name].partition(":")
        return getattr(importlib.import_module(module), attribute)

    def names(self) -> list[str]:
        _load_installed_plugins()
        return [*self._built_in, *self._plugged_in]


NETWORKS, CODECS, TASKS = Registry("network"), Registry("codec"), Registry("task")
ENCODERS, SECTIONS = Registry("encoder"), Registry("section of settings")
FAMILIES = Registry("family of models")
"""Further designs for captioned images, each by the name of the optional section of settings that turns it on."""
MIGRATIONS = Registry("migration")
"""By what they bring up to date. They live in `older`, which nothing imports."""
VERBS = Registry("task")
"""Of those tasks whose models must answer at once, without importing all that trains and scores them.

Under "task.section" are those of its models that keep that optional section.
"""


def stored_part(registry: Registry, name: str, module: str | None, folder: Path) -> Any:
    """What a folder names. It may also name the `module` that registered it, which is only ever advice."""
    if name in registry:
        return registry[name]
    cure = (
        f"It comes from the plug-in {module!r}, and opening a folder never imports code. If you trust that "
        "plug-in, install it, import it first, or name it with bibridge --plugin."
        if module
        else "Upgrade bibridge."
    )
    raise BibridgeError(f"{folder} has a {registry.noun} of the unknown kind {name!r}. {cure}")


@cache
def _load_installed_plugins() -> None:
    """Each entry point names a module, which registers what it has when it is imported."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:  # One broken package must not stop the jobs that have no need of it.
            warn(f"The installed plug-in {entry.name} could not be loaded: {first_line(error)}")


def import_plugin(name: str) -> None:
    """What the user names on the command line: a module, or a .py file."""
    path = Path(name).expanduser()
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise BibridgeError(f"There is no plug-in file {name}.")
    # As under `python FILE` or `python -m MODULE`, it may import what lies beside it.
    sys.path.insert(0, str(path.resolve().parent if is_file else Path.cwd()))
    module = path.stem if is_file else name
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        raise BibridgeError(f"There is no module {name!r} to import. Give an installed one, or a .py file.")
    imported = importlib.import_module(module)
    if is_file and Path(imported.__file__ or "").resolve() != path.resolve():
        raise BibridgeError(f"Python already has a module named {module}. Give {name} another name.")

"""The folder of a run: the model at the top, `run/` to resume from, and `progress/` to look at."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bibridge.config.presets import changed, differences, flatten, layered
from bibridge.config.recipe import Recipe, default_recipe
from bibridge.data.batches import TrainingData
from bibridge.model.folder import CONFIG_FILE, save_model
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import atomic, discard, remove_partials, require_empty, write_json
from bibridge.runtime.registry import MIGRATIONS
from bibridge.runtime.stored import FORMAT_VERSION, read_header
from bibridge.training.checkpoints import list_checkpoints


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / "run"
        self.checkpoints = self.state / "checkpoints"
        self.origin = self.state / "origin"
        self.progress = root / "progress"
        self._header = self.state / "run.json"

    def require_usable(self) -> None:
        """Refuse a folder where training would overwrite something."""
        if self._header.is_file():
            # A later release may keep its checkpoints where we would not see them.
            read_header(self._header, "run")
        if (self.root / CONFIG_FILE).exists() and not self.has_checkpoint:
            raise BibridgeError(
                f"{self.root} already holds a model, and no checkpoint to resume from. Choose another --out."
            )
        if not self._header.is_file():
            require_empty(self.root, "a bibridge run")

    @property
    def has_checkpoint(self) -> bool:
        return bool(list_checkpoints(self.checkpoints))

    def header(self) -> dict[str, Any]:
        """What the run being resumed was started with. Empty for a new run."""
        return read_header(self._header, "run") if self.has_checkpoint else {}

    def settings(self) -> dict[str, Any]:
        """All that the run being resumed has, by their dotted keys."""
        defaults = default_recipe()
        known = flatten(defaults.model_dump())
        own = {key: value for key, value in self.header().get("settings", {}).items() if key in known}
        if not (own.get("train.steps") or own.get("train.minutes")):
            # A budget that was left to us is in the model, and another release may choose another.
            with suppress(BibridgeError, KeyError):
                history = read_header(self.root / CONFIG_FILE, "model")["history"]
                own["train.steps"] = history["recipe"]["train"]["steps"]
        return flatten(defaults.recorded()) | own

    def recipe(self, preset: str | None, asked: Mapping[str, Any]) -> Recipe:
        """That of the run being resumed, whatever its preset says today. `begin` checks what the user `asked`."""
        if preset and (before := self.header().get("preset")) not in (None, preset):
            raise BibridgeError(
                f"{self.root} was started with other settings: the recipe was {before} and is now {preset}. "
                "Leave out --recipe to resume, or choose another --out."
            )
        return changed(default_recipe(), layered(self.settings(), dict(asked)))

    def begin(self, recipe: Recipe, preset: str | None, origin: Origin | None = None) -> None:
        """Check the settings against the run being resumed, and keep all that resuming needs."""
        settings, header = flatten(recipe.recorded()), self.header()
        if header:
            free = recipe.marked("free_to_change")
            fixed = {key: value for key, value in settings.items() if key not in free}
            if changes := differences(self.settings(), fixed):
                raise BibridgeError(
                    f"{self.root} was started with other settings: {changes}. "
                    "Use the same ones to resume, or choose another --out."
                )
        else:
            if not self.state.exists():
                with atomic(self.state) as scratch:
                    write_json(scratch / self._header.name, {"format_version": FORMAT_VERSION})
            discard(self.progress)
            discard(self.origin)
            header = {
                "format_version": FORMAT_VERSION,
                "preset": preset,
                "origin": origin and origin.identity,
            }
        for folder in (self.root, self.state, self.checkpoints, self.progress):
            remove_partials(folder)
        write_json(self._header, header | {"settings": settings})
        if origin and not self.origin.is_dir():
            with atomic(self.origin) as scratch:
                save_model(origin.model, scratch, private=True)

    def bind_data(self, data: TrainingData) -> None:
        """Refuse to resume on other data."""
        header = read_header(self._header, "run")
        is_old = header.pop("old_fingerprint", False) and data.contents
        fingerprint = MIGRATIONS["fingerprint"](self.root, data) if is_old else data.fingerprint
        if header.get("data", fingerprint) != fingerprint:
            raise BibridgeError(
                f"The data differs from what {self.root} was trained on: rows were added, removed or changed. "
                "Restore it to resume, or choose another --out."
            )
        write_json(self._header, header | {"data": data.fingerprint})

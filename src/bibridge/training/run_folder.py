"""The folder of a run: the model at the top, `run/` to resume from, and `progress/` to look at."""

from collections.abc import Container
from pathlib import Path
from typing import Any

from bibridge.config.presets import differences, flatten, preset_names
from bibridge.config.recipe import Recipe, default_recipe
from bibridge.model.folder import CONFIG_FILE
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import atomic, discard, remove_partials, require_empty, write_json
from bibridge.runtime.stored import FORMAT_VERSION, read_header
from bibridge.training.checkpoints import list_checkpoints


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / "run"
        self.checkpoints = self.state / "checkpoints"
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

    def earlier_defaults(
        self, chosen: Container[str], recipe_name: str | Path | None = None
    ) -> dict[str, Any]:
        """What lets a run resume with the command that began it, whatever the presets now say.

        These are the settings that it began with, but for its budget, how it is carried out and what the user has
        `chosen`. There are none where the user names another recipe, so that the differences are refused.
        """
        header = self.header()
        named = header.get("preset") or header.get("recipe")
        if not header or (recipe_name in preset_names() and named not in (None, recipe_name)):
            return {}
        defaults = default_recipe()
        free = {key for key in defaults.marked("free_to_change") if key.startswith("train.")}
        known = flatten(defaults.model_dump())
        earlier = flatten(defaults.recorded()) | header.get("settings", {})
        return {
            key: value
            for key, value in earlier.items()
            if key in known and key not in chosen and key not in free
        }

    def require_origin(self, origin: dict[str, str] | None) -> None:
        """Refuse to resume from another start. `origin` has the name and fingerprint of the --from model."""
        header = self.header()
        before = header.get("origin")
        if header and (role := (before or {}).get("role")) != (origin or {}).get("role"):
            command = "distill" if role else "train"
            raise BibridgeError(
                f"{self.root} was started by `bibridge {command}`. Resume it with that, or choose another --out."
            )
        if not header or (before and before["fingerprint"]) == (origin and origin["fingerprint"]):
            return
        if not before:
            problem = "without --from. Leave that out"
        elif not origin:
            problem = f"from the model {before['name']}. Name it again with --from"
        else:
            problem = (
                f"from the model {before['name']}, whose weights differ from those given now. Give that one"
            )
        raise BibridgeError(f"{self.root} was started {problem} to resume, or choose another --out.")

    def begin(
        self,
        recipe: Recipe,
        preset: str | None,
        origin: dict[str, str] | None = None,
        recipe_name: str | Path | None = None,
    ) -> None:
        """Check the settings against the run being resumed. `preset` is the one we chose, if we did."""
        self.require_origin(origin)
        settings = flatten(recipe.recorded())
        header = self.header()
        free = recipe.marked("free_to_change")
        fixed = {key: value for key, value in settings.items() if key not in free}
        if changes := differences(header.get("settings", {}) | self.earlier_defaults(chosen=()), fixed):
            raise BibridgeError(
                f"{self.root} was started with other settings: {changes}. "
                "Use the same ones to resume, or choose another --out."
            )
        if not header:
            if not self.state.exists():
                with atomic(self.state) as scratch:
                    write_json(scratch / self._header.name, {"format_version": FORMAT_VERSION})
            discard(self.progress)
        write_json(
            self._header,
            {"preset": preset, "origin": origin, "recipe": recipe_name and str(recipe_name)}
            | header
            | {"format_version": FORMAT_VERSION, "settings": settings},
        )
        for folder in (self.root, self.state, self.checkpoints, self.progress):
            remove_partials(folder)

    def bind_data(self, fingerprint: str) -> None:
        """Refuse to resume on other data."""
        if self.header().get("data", fingerprint) != fingerprint:
            raise BibridgeError(
                f"The data differs from what {self.root} was trained on: rows were added, removed or changed. "
                "Restore it to resume, or choose another --out."
            )
        write_json(self._header, read_header(self._header, "run") | {"data": fingerprint})

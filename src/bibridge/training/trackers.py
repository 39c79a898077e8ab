"""A copy of the log in TensorBoard or W&B, through accelerate. Nothing is sent unless the recipe asks."""

import importlib.util
import uuid
from pathlib import Path
from typing import Any

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import write_text
from bibridge.runtime.processes import Processes


def require_tracker(name: str | None) -> None:
    if name and importlib.util.find_spec(name) is None:
        raise BibridgeError(
            f"train.tracker = {name} needs a package that is missing. Run: pip install {name}"
        )


class Tracker:
    """For the main process. A resumed run goes on with the same curves."""

    def __init__(self, recipe: Recipe, folder: Path, step: int, processes: Processes) -> None:
        name = recipe.train.tracker
        self._accelerator = processes.new_accelerator(log_with=name, project_dir=str(folder))
        settings = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in flatten(recipe.model_dump()).items()
        }
        options: dict[str, Any]
        if name == "wandb":
            project = "bibridge"
            options = {
                "id": _run_id(folder),
                "resume": "allow",
                "name": folder.parent.name,
                "dir": str(folder),
            }
        else:
            project, options = "tensorboard", {"purge_step": step + 1}
        try:
            self._accelerator.init_trackers(project, settings, {name: options})
        except Exception as error:  # Each service has its own kinds, as for a missing login.
            raise BibridgeError(
                f"{name} could not start: {first_line(error)} Mend that, or leave out train.tracker."
            ) from error

    def log(self, record: dict[str, float]) -> None:
        values = {name: value for name, value in record.items() if name != "step"}
        self._accelerator.log(values, step=int(record["step"]))

    def close(self) -> None:
        # `end_training` would also break up the process group.
        for tracker in self._accelerator.trackers:
            tracker.finish()


def _run_id(folder: Path) -> str:
    path = folder / "wandb-id.txt"
    if not path.is_file():
        write_text(path, uuid.uuid4().hex)
    return path.read_text().strip()

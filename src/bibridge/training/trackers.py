"""A copy of the log in TensorBoard or W&B. Nothing is sent unless the recipe asks."""

import importlib.util
import uuid
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import write_text


def require_tracker(name: str | None) -> None:
    if name and importlib.util.find_spec(name) is None:
        raise BibridgeError(
            f"train.tracker = {name} needs a package that is missing. Run: pip install {name}"
        )


class Tracker:
    """For the main process. A resumed run goes on with the same curves."""

    def __init__(self, recipe: Recipe, folder: Path, step: int) -> None:
        name = recipe.train.tracker
        settings = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in flatten(recipe.model_dump()).items()
        }
        try:
            self._service = (
                _WandB(settings, folder) if name == "wandb" else _TensorBoard(settings, folder, step)
            )
        except Exception as error:  # Each service has its own kinds, as for a missing login.
            raise BibridgeError(
                f"{name} could not start: {first_line(error)} Mend that, or leave out train.tracker."
            ) from error

    def log(self, record: dict[str, float]) -> None:
        values = {name: value for name, value in record.items() if name != "step"}
        self._service.log(values, int(record["step"]))

    def show(self, samples: Path, step: int) -> None:
        self._service.show(samples, step)

    def close(self) -> None:
        self._service.close()


class _TensorBoard:
    def __init__(self, settings: Mapping[str, float | str], folder: Path, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)
        self._writer.add_hparams(dict(settings), {}, run_name="recipe")

    def log(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def show(self, samples: Path, step: int) -> None:
        with Image.open(samples) as sheet:
            self._writer.add_image("samples", np.array(sheet.convert("RGB")), step, dataformats="HWC")
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


class _WandB:
    def __init__(self, settings: Mapping[str, float | str], folder: Path) -> None:
        import wandb

        # Otherwise W&B would hand back the caller's own run, or end it.
        beside = {} if wandb.run is None else {"reinit": "create_new"}
        self._run = wandb.init(
            project="bibridge",
            id=_run_id(folder),
            resume="allow",
            name=folder.parent.name,
            dir=str(folder),
            **beside,
        )
        self._run.config.update(settings, allow_val_change=True)  # A resumed run may have another budget.

    def log(self, values: dict[str, float], step: int) -> None:
        self._run.log(values, step=step)

    def show(self, samples: Path, step: int) -> None:
        import wandb

        self._run.log({"samples": wandb.Image(str(samples))}, step=step)

    def close(self) -> None:
        self._run.finish()


def _run_id(folder: Path) -> str:
    path = folder / "wandb-id.txt"
    if not path.is_file():
        write_text(path, uuid.uuid4().hex)
    return path.read_text().strip()

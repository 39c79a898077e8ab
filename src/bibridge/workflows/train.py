"""The whole job of training: from the user's data to a model folder."""

from pathlib import Path
from typing import Any

from bibridge.data.batches import TrainingData
from bibridge.data.entries import PairSource
from bibridge.data.prepare import prepare_store
from bibridge.data.store import Store, is_store
from bibridge.errors import BibridgeError
from bibridge.files import discard
from bibridge.pipeline.pipeline import Pipeline
from bibridge.presets import Overrides, as_settings, changed, load_recipe
from bibridge.processes import Processes
from bibridge.recipe import Recipe
from bibridge.training.run_folder import RunFolder
from bibridge.training.trainer import Preview, Trainer
from bibridge.workflows.image_text import default_preset, open_pairs, recipe_for_store, sample_sheets

_DEFAULT_PASSES = 100
_DEFAULT_STEPS = {"cuda": (1_000, 30_000), "other": (1_000, 6_000)}


def train(
    data: Any,
    out: str | Path,
    *,
    recipe: str | Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    checkpoint_every: int | None = None,
    set: Overrides = (),
    device: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
) -> Pipeline:
    """Train a bridge on `data`, write it to the folder `out`, and return it. The same call again resumes.

    `recipe` names a preset or a TOML file; without one, the settings suit the data and the machine.
    `set` changes single settings, as {"train.batch_size": 32} or ["train.batch_size=32"].
    The budget is `steps` or `minutes`.
    """
    overrides = with_flags(
        set,
        train={"steps": steps, "minutes": minutes, "seed": seed, "checkpoint_every": checkpoint_every},
        data={"image_column": image_column, "text_column": text_column, "image_root": image_root},
    )
    folder, processes = RunFolder(Path(out).expanduser()), Processes(device)
    folder.require_usable()
    # A run that moves to another machine keeps the preset that was chosen for it.
    preset = None if recipe else folder.header().get("preset") or default_preset(processes.device)
    settings = load_recipe(recipe or preset or "", overrides)
    if is_store(data):
        store, source = Store(Path(data)), None
        settings = recipe_for_store(store, settings, recipe is not None, overrides)
    else:
        source = open_pairs(data, settings)

    with processes.locking(folder.root):
        processes.on_main(lambda: folder.begin(settings, preset))
        if source is not None:
            processes.on_main(lambda: _drop_stale_store(folder, source, settings))
            store = prepare_store(source, folder.store, settings, processes)
        pairs = store.training_data(settings.train.seed, with_features=settings.repa.weight > 0)
        return fit(pairs, settings, folder, processes, sample_sheets(pairs, folder.progress))


def fit(
    data: TrainingData, recipe: Recipe, folder: RunFolder, processes: Processes, preview: Preview | None
) -> Pipeline:
    """Train in a folder that is locked and begun."""
    if recipe.train.batch_size < processes.count:
        raise BibridgeError(
            f"train.batch_size ({recipe.train.batch_size}) must be at least the number of processes."
        )
    processes.on_main(lambda: folder.bind_data(data.fingerprint))
    recipe = changed(recipe, {"network": data.network})
    if not (recipe.train.steps or recipe.train.minutes):
        fewest, most = _DEFAULT_STEPS.get(processes.device.type, _DEFAULT_STEPS["other"])
        steps = _DEFAULT_PASSES * len(data.train) // recipe.train.batch_size
        recipe = changed(recipe, {"train.steps": min(most, max(fewest, steps))})
    return Pipeline(Trainer(data, recipe, folder, processes, preview).run())


def with_flags(overrides: Overrides, **sections: dict[str, Any]) -> dict[str, Any]:
    """`overrides`, and the flags that were given, as the settings that they stand for."""
    flags = {key: value for key, value in as_settings(sections).items() if value is not None}
    return as_settings(overrides) | {key: str(v) if isinstance(v, Path) else v for key, v in flags.items()}


def _drop_stale_store(folder: RunFolder, source: PairSource, recipe: Recipe) -> None:
    """Until something has been learned, mended data or settings simply replace the first attempt."""
    replaceable = is_store(folder.store) and not folder.has_checkpoint
    if replaceable and Store(folder.store).mismatch(source.fingerprint(), recipe):
        discard(folder.store)

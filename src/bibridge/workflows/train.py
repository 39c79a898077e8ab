"""The whole job of training: from the user's data to a model folder."""

from pathlib import Path
from typing import Any

from bibridge.data.authors import AuthorsFolder, authors_training_data, is_authors_folder
from bibridge.data.batches import TrainingData
from bibridge.data.cells import prepare_cells
from bibridge.data.entries import PairSource
from bibridge.data.prepare import prepare_store
from bibridge.data.store import Store, is_store
from bibridge.data.vectors import prepare_tables
from bibridge.errors import BibridgeError, warn
from bibridge.files import discard
from bibridge.pipeline.pipeline import Pipeline
from bibridge.presets import Overrides, as_settings, changed
from bibridge.processes import Processes
from bibridge.recipe import Recipe
from bibridge.training.run_folder import RunFolder
from bibridge.training.trackers import require_tracker
from bibridge.training.trainer import Preview, Trainer
from bibridge.workflows.data_kinds import CELL_KEYS, default_preset, kind_of, recipe_for, with_tables
from bibridge.workflows.image_text import open_pairs, recipe_for_authors, recipe_for_store, sample_sheets

_AUTHORS_PRESET = "paper-l"
_DEFAULT_PASSES = 100
_DEFAULT_STEPS = {"cuda": (1_000, 30_000), "other": (1_000, 6_000)}


def train(
    data: Any = None,
    out: str | Path | None = None,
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
    time_key: str | None = None,
    from_time: str | float | None = None,
    to_time: str | float | None = None,
    clone_key: str | None = None,
    label_key: str | None = None,
    rep: str | None = None,
    source: Any = None,
    target: Any = None,
) -> Pipeline:
    """Train a bridge on `data`, write it to the folder `out`, and return it. The same call again resumes.

    `data` is captioned images, a store, one of the authors' encoded folders, or cells (an AnnData or its file).
    For two tables, `source` and `target` name slots of `data`, or are files, arrays or DataFrames themselves.
    `recipe` names a preset or a TOML file; without one, the settings suit the data and the machine.
    `set` changes single settings, as {"train.batch_size": 32} or ["train.batch_size=32"].
    The budget is `steps` or `minutes`.
    """
    if out is None:
        raise BibridgeError("Give `out`, the folder for the model.")
    data, tables = with_tables(data, source, target)
    overrides = with_flags(
        set,
        train={"steps": steps, "minutes": minutes, "seed": seed, "checkpoint_every": checkpoint_every},
        data={"image_column": image_column, "text_column": text_column, "image_root": image_root},
        cells=cell_flags(time_key, from_time, to_time, clone_key, label_key, rep),
        tables=tables,
    )
    kind = kind_of(data, recipe, overrides)
    folder, processes = RunFolder(Path(out).expanduser()), Processes(device)
    folder.require_usable()
    # A run that moves to another machine keeps the preset that was chosen for it.
    suitable = _AUTHORS_PRESET if is_authors_folder(data) else default_preset(kind, processes.device)
    name = recipe or folder.header().get("preset") or suitable
    preset, settings = None if recipe else str(name), recipe_for(kind, name, overrides)
    require_tracker(settings.train.tracker)

    if kind == "images" and is_authors_folder(data):
        encoded = AuthorsFolder(Path(data))
        settings = recipe_for_authors(encoded, settings, overrides)
        pairs = authors_training_data(encoded, settings, processes)
        return _train_on_pairs(
            pairs, settings, preset, folder, processes, sample_sheets(pairs, folder.progress)
        )
    if settings.data.dino_folder:
        raise BibridgeError(
            "data.dino_folder goes only with one of the authors' encoded folders. Leave it out."
        )
    if kind == "images":
        if is_store(data):
            settings = recipe_for_store(Store(Path(data)), settings, recipe is not None, overrides)
        return _train_on_images(data, settings, preset, folder, processes)
    pairs = (prepare_cells if kind == "cells" else prepare_tables)(data, settings).training_data()
    return _train_on_pairs(pairs, settings, preset, folder, processes, None)


def _train_on_pairs(
    pairs: TrainingData,
    recipe: Recipe,
    preset: str | None,
    folder: RunFolder,
    processes: Processes,
    preview: Preview | None,
) -> Pipeline:
    with processes.locking(folder.root):
        processes.on_main(lambda: folder.begin(recipe, preset))
        return fit(pairs, recipe, folder, processes, preview)


def _train_on_images(
    data: Any, recipe: Recipe, preset: str | None, folder: RunFolder, processes: Processes
) -> Pipeline:
    source = None if is_store(data) else open_pairs(data, recipe)
    with processes.locking(folder.root):
        processes.on_main(lambda: folder.begin(recipe, preset))
        if source is None:
            store = Store(Path(data))
        else:
            processes.on_main(lambda: _drop_stale_store(folder, source, recipe))
            store = prepare_store(source, folder.store, recipe, processes)
        pairs = store.training_data(recipe.train.seed, with_features=recipe.repa.weight > 0)
        return fit(pairs, recipe, folder, processes, sample_sheets(pairs, folder.progress))


def cell_flags(*values: str | float | None) -> dict[str, str | None]:
    """The cell flags, in the order of `CELL_KEYS`, as settings. A time may be any kind of number."""
    return {key: None if value is None else str(value) for key, value in zip(CELL_KEYS, values, strict=True)}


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
    if recipe.train.patience and data.validation is None:
        warn("There is nothing to validate on, so the run cannot stop early and may overfit.")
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

"""The whole job of training: from the user's data to a model folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bibridge.config.presets import CHANGED_DEFAULTS, Overrides, changed, own_settings, written_settings
from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.sources import PairSource
from bibridge.data.store import Store, is_store
from bibridge.data.store_writer import prepare_store
from bibridge.model.origin import Origin
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import discard
from bibridge.runtime.processes import Processes
from bibridge.tasks.authors.layout import AuthorsFolder, is_authors_folder
from bibridge.tasks.authors.training_data import authors_training_data
from bibridge.tasks.captions.dataset import open_pairs, recipe_for_authors, recipe_for_store, sample_sheets
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.tables.table_data import prepare_tables
from bibridge.training.run_folder import RunFolder
from bibridge.training.trackers import require_tracker
from bibridge.training.trainer import Preview, Trainer
from bibridge.workflows.data_kinds import DataKind, default_preset, kind_of, recipe_for
from bibridge.workflows.fine_tuning_recipe import fine_tuning_recipe
from bibridge.workflows.flags import cell_flags, with_flags, with_tables

_AUTHORS_PRESET = "paper-l"
_DEFAULT_PASSES = 100
_DEFAULT_STEPS = {"cuda": (1_000, 30_000), "other": (1_000, 6_000)}
_FINE_TUNING_STEPS = {"cuda": (300, 10_000), "other": (300, 2_000)}


def train(
    data: Any = None,
    out: str | Path | None = None,
    *,
    from_model: str | Path | None = None,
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
    `from_model` (--from) is a model to fine-tune: a folder, a hub id or "emoji". It is left as it is, and its
    codecs, transport and network carry over.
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
    folder, processes = RunFolder(Path(out).expanduser()), Processes(device)
    if from_model is None:
        kind = kind_of(data, recipe, overrides)
        folder.require_usable()
        folder.require_origin(None)
        # A run that moves to another machine keeps the preset that was chosen for it.
        suitable = _AUTHORS_PRESET if is_authors_folder(data) else default_preset(kind, processes.device)
        name = recipe or folder.header().get("preset") or suitable
        run = _Run(folder, processes, None if recipe else str(name), None)
        overrides |= folder.earlier_defaults(own_settings(name, overrides))
        settings = recipe_for(kind, name, overrides)
    else:
        origin, asked = Origin(from_model, folder.root), written_settings(recipe, overrides)
        chosen = own_settings(recipe, overrides)
        asked = {key: value for key, value in asked.items() if key in chosen or key not in CHANGED_DEFAULTS}
        origin.require_suitable(data, asked)
        folder.require_usable()
        folder.require_origin(origin.identity)
        machine = folder.header().get("preset") or default_preset("images", processes.device)
        kind, run = origin.kind, _Run(folder, processes, machine, origin)
        settings = fine_tuning_recipe(origin, data, asked, for_gpu=machine == "gpu")
    require_tracker(settings.train.tracker)

    if kind == "images" and is_authors_folder(data):
        return run.on_authors_folder(AuthorsFolder(Path(data)), settings, overrides)
    if settings.data.dino_folder:
        raise BibridgeError(
            "data.dino_folder goes only with one of the authors' encoded folders. Leave it out."
        )
    if kind != "images":
        return run.on_numbers(kind, data, settings)
    if not is_store(data):
        return run.on_images(open_pairs(data, settings), settings)
    store = Store(Path(data))
    if run.origin is None:
        settings = recipe_for_store(store, settings, recipe is not None, overrides)
    return run.on_store(store, settings)


@dataclass(frozen=True)
class _Run:
    """Training on each form of data, from nothing or from an `origin`."""

    folder: RunFolder
    processes: Processes
    preset: str | None
    origin: Origin | None

    def on_numbers(self, kind: DataKind, data: Any, recipe: Recipe) -> Pipeline:
        if self.origin:
            pairs = self.origin.numeric_pairs(data, recipe)
        else:
            pairs = (prepare_cells if kind == "cells" else prepare_tables)(data, recipe).training_data()
        with self._begun(recipe):
            return self._fit(pairs, recipe)

    def on_images(self, source: PairSource, recipe: Recipe) -> Pipeline:
        trained = self.origin.model.codecs if self.origin else None
        source = self.origin.as_it_reads(source) if self.origin else source
        with self._begun(recipe):
            self.processes.on_main(lambda: _drop_stale_store(self.folder, source, recipe))
            store = prepare_store(source, self.folder.store, recipe, self.processes, trained)
            return self._fit(_stored_pairs(store, recipe), recipe)

    def on_store(self, store: Store, recipe: Recipe) -> Pipeline:
        return self._on_encoded(_stored_pairs(store, recipe), store.folder, recipe)

    def on_authors_folder(self, encoded: AuthorsFolder, recipe: Recipe, overrides: Overrides) -> Pipeline:
        recipe = recipe_for_authors(encoded, recipe, overrides)
        return self._on_encoded(authors_training_data(encoded, recipe, self.processes), encoded.root, recipe)

    def _on_encoded(self, pairs: TrainingData, place: Path, recipe: Recipe) -> Pipeline:
        pairs = self.origin.adopting(pairs, str(place)) if self.origin else pairs
        with self._begun(recipe):
            return self._fit(pairs, recipe)

    @contextmanager
    def _begun(self, recipe: Recipe) -> Iterator[None]:
        identity = self.origin.identity if self.origin else None
        with self.processes.locking(self.folder.root):
            self.processes.on_main(lambda: self.folder.begin(recipe, self.preset, identity))
            yield

    def _fit(self, pairs: TrainingData, recipe: Recipe) -> Pipeline:
        pairs = self.origin.continued_on(pairs) if self.origin else pairs
        preview = sample_sheets(pairs, self.folder.progress) if pairs.codecs.x0.modality == "text" else None
        return fit(pairs, recipe, self.folder, self.processes, preview)


def _stored_pairs(store: Store, recipe: Recipe) -> TrainingData:
    return store.training_data(recipe.train.seed, with_features=recipe.repa.weight > 0)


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
        recipe = changed(recipe, {"train.steps": _default_steps(data, recipe, processes)})
    return Pipeline(Trainer(data, recipe, folder, processes, preview).run())


def _default_steps(data: TrainingData, recipe: Recipe, processes: Processes) -> int:
    bounds = _DEFAULT_STEPS if data.weights is None else _FINE_TUNING_STEPS
    fewest, most = bounds.get(processes.device.type, bounds["other"])
    if data.weights is not None and recipe.train.patience and data.validation is not None:
        return most  # The run stops by itself.
    return min(most, max(fewest, _DEFAULT_PASSES * len(data.train) // recipe.train.batch_size))


def _drop_stale_store(folder: RunFolder, source: PairSource, recipe: Recipe) -> None:
    """Until something has been learned, mended data or settings simply replace the first attempt."""
    replaceable = is_store(folder.store) and not folder.has_checkpoint
    if replaceable and Store(folder.store).mismatch(source.fingerprint(), recipe):
        discard(folder.store)

"""Captioned images, opened: the files themselves, or pairs that are encoded already."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bibridge.config.presets import changed
from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.sources import PairSource
from bibridge.data.store import Store, is_store
from bibridge.data.store_writer import prepare_store
from bibridge.evaluation.scorer import Scorer
from bibridge.layouts.live import in_its_mode, require_not_live
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.encoding import ShardEncoder
from bibridge.tasks.captions.family import family_of
from bibridge.tasks.captions.fine_tuning import announce_new_words, as_it_reads
from bibridge.tasks.captions.loading import without_copies
from bibridge.tasks.captions.preview import sample_sheets
from bibridge.tasks.captions.reading import open_source
from bibridge.tasks.captions.scoring.options import CaptionScoreOptions
from bibridge.tasks.captions.scoring.rows import select_rows
from bibridge.tasks.captions.scoring.scorer import CaptionScorer
from bibridge.tasks.captions.settings import READING_KEYS, CaptionSettings
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.captions.stores import CaptionEncoding, stored_pairs
from bibridge.tasks.task import Dataset, Request, Workspace
from bibridge.training.trainer import Preview


def open_pairs(data: Any, recipe: Recipe) -> PairSource:
    return open_source(data, **recipe[CaptionSettings].model_dump(include=set(READING_KEYS)))


class Captions(Dataset):
    def preview(self, pairs: TrainingData, folder: Path) -> Preview:
        return sample_sheets(pairs, folder)


class CaptionedImages(Captions):
    def __init__(self, request: Request, recipe: Recipe) -> None:
        self.request, self.recipe, self.source = request, recipe, open_pairs(request.data, recipe)
        if not request.scored:
            self.source = in_its_mode(self.source, recipe.train)
            if recipe.train.live and recipe.repa.weight:
                raise BibridgeError(
                    "REPA's features are computed once. Set repa.weight to 0, or leave out live."
                )
        if request.origin:
            self.source = as_it_reads(request.origin, self.source)
        self._compared: Store | None = None

    def pairs(self, recipe: Recipe, workspace: Workspace) -> TrainingData:
        pairs = self._pairs_of(self.store(recipe, workspace.folder / "store", workspace.is_fresh), recipe)
        if self.request.origin:
            announce_new_words(self.request.origin, pairs)
            return family_of(recipe).mixed(self.request.origin, pairs, recipe)
        return pairs

    def shared_pairs(self, recipes: Sequence[Recipe], workspace: Workspace) -> list[TrainingData]:
        """One store with REPA features serves all methods, unless a plain one came first."""
        plain, with_features = workspace.folder / "store", workspace.folder / "store-with-repa"
        had_plain, had_features = self.request.processes.on_main(
            lambda: (is_store(plain), is_store(with_features))
        )
        features_for_all = not had_plain and (had_features or any(recipe.repa.weight for recipe in recipes))
        folders = [with_features if recipe.repa.weight or features_for_all else plain for recipe in recipes]
        stores = {}
        for folder, recipe in dict(zip(folders, recipes, strict=True)).items():
            # An unfinished store must be finished with the features that it was begun with.
            encoded_as = changed(recipe, {"repa.weight": float(folder == with_features)})
            stores[folder] = self.store(encoded_as, folder, workspace.is_fresh)
        self._compared = stores[folders[0]]
        return [
            self._pairs_of(stores[folder], recipe) for folder, recipe in zip(folders, recipes, strict=True)
        ]

    def _pairs_of(self, store: Store, recipe: Recipe) -> TrainingData:
        pairs = stored_pairs(store, recipe)
        if not recipe.train.live:
            return pairs
        encoder = ShardEncoder(
            store.codecs, recipe, store.header["validation_share"], self.request.processes.device
        )
        return replace(pairs, train=encoder.live(self.source, store))

    def store(self, recipe: Recipe, folder: Path, replaceable: bool = False) -> Store:
        processes = self.request.processes
        encoding = CaptionEncoding(recipe, processes.device, self.request.trained_codecs)
        return prepare_store(self.source, folder, encoding, processes, replaceable)

    def scorer(self, options: CaptionScoreOptions, seed: int) -> Scorer:
        codecs, held_out, copies = None, None, np.empty(0, np.uint64)
        if store := self._compared:
            codecs, held_out = store.codecs, store.header["validation_share"]
            copies = store.copies("validation")
        elif model := self.request.scored:
            codecs, held_out = model.codecs, model.history.get("validation_share", 0)
            copies = np.array(model.history.get("hashes", {}).get("validation_copies", []), np.uint64)
        image = text_and_image(codecs)[1] if codecs else None
        selection = select_rows(self.source, options.split, held_out)
        if image and len(copies):
            selection = replace(selection, sift=partial(without_copies, size=image.size, copies=copies))
        encoding = self.recipe[CaptionSettings].encoding
        return CaptionScorer(selection, options, image, self.request.processes, encoding)


class EncodedCaptions(Captions):
    """A store, or one of the authors' folders. It is trained on where it lies."""

    def __init__(self, request: Request, recipe: Recipe, pairs: TrainingData) -> None:
        require_not_live(recipe.train)
        self.recipe, self._name, self._pairs = recipe, request.data, pairs
        if request.origin:
            self._pairs = family_of(request.origin.model).adopted(request.origin, pairs, str(request.data))
            announce_new_words(request.origin, self._pairs)

    def pairs(self, recipe: Recipe, workspace: Workspace) -> TrainingData:
        return self._pairs

    def scorer(self, options: CaptionScoreOptions, seed: int) -> Scorer:
        raise cannot_be_scored(self._name)


def cannot_be_scored(data: Any) -> BibridgeError:
    return BibridgeError(
        f"{data} is an encoded store, and scores need the original images. Give the data itself."
    )

"""Stores of captioned images: what shapes one, writing it, and training on it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from bibridge.config.presets import Overrides, as_settings, changed, differences, flatten
from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.shards import Encoded
from bibridge.data.sources import PairSource
from bibridge.data.store import Store
from bibridge.data.store_writer import Encoding
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import FAMILIES
from bibridge.tasks.captions.encoding import ShardEncoder
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.fitting import fit_codecs
from bibridge.tasks.captions.reading import require_enough

# Where things lie, and how hard REPA pulls, do not change a stored byte.
_NOT_ENCODING = ("data.dino_folder", "data.image_root", "repa.weight")


def encoding_settings(recipe: Recipe) -> dict[str, Any]:
    """The settings that decide what a store holds."""
    sections = {"data", "encoders", "text", "image", *(["repa"] if recipe.repa.weight else [])}
    settings = flatten(recipe.model_dump(mode="json", include=sections))
    kept = {key: value for key, value in settings.items() if key not in _NOT_ENCODING}
    of_families = flatten(recipe.model_dump(mode="json", include=set(FAMILIES.names())))
    kept |= {key: value for key, value in of_families.items() if key in recipe.marked("kept")}
    return kept | {"network.patch": recipe.network.patch}


class CaptionEncoding(Encoding[Entry]):
    noun = "images"

    def __init__(self, recipe: Recipe, device: torch.device, trained: Codecs | None = None) -> None:
        """A model's `trained` codecs, if they are given, stand in place of new ones."""
        self.recipe, self.device, self.trained = recipe, device, trained
        self.settings, self.with_features = encoding_settings(recipe), recipe.repa.weight > 0

    def fit(self, source: PairSource[Entry]) -> tuple[Codecs, dict[str, Any]]:
        say(f"{'Reading' if self.trained else 'Fitting the codecs to'} {source.name} ({source.format}).")
        codecs, facts = fit_codecs(source, self.recipe, self.device, self.trained)
        encoder = ShardEncoder(codecs, self.recipe, facts["validation_share"], self.device)
        return codecs, facts | {"feature_width": encoder.feature_width}

    def encoder(self, store: Store) -> Callable[[list[Entry]], Encoded]:
        return ShardEncoder(store.codecs, self.recipe, store.header["validation_share"], self.device).encode

    def require_enough(self, store: Store) -> None:
        require_enough_stored(store)

    def describe(self, store: Store) -> None:
        codecs = store.header["codecs"]
        say(
            f"Text: {codecs['x0']['config']['tokens']} tokens a caption; "
            f"{store.cut_captions:,} captions were cut short."
        )
        size, error = codecs["x1"]["config"]["size"], store.header["reconstruction_error"]
        say(f"Images: {size}x{size}; the codec's reconstruction error (pixel MSE) is {error:.4f}.")


def open_store(data: Any) -> Store:
    store = Store(Path(data))
    if "reconstruction_error" not in store.header:
        raise BibridgeError(
            f"{data} is a run's own store, and not one of captioned images. Give the data itself."
        )
    return store


def require_enough_stored(store: Store) -> None:
    origin = store.header["source"]
    source = PairSource[Entry](origin["name"], origin["format"], [], lambda: origin["fingerprint"])
    require_enough(source, store.pairs.total(), store.skipped)
    if not store.pairs["train"]:
        raise BibridgeError(
            f"None of the training rows of {source.name} could be read. `bibridge inspect` says why."
        )


def stored_pairs(store: Store, recipe: Recipe) -> TrainingData:
    require_enough_stored(store)
    pairs, header = store.training_data(recipe.train.seed, recipe.repa.weight > 0), store.header
    facts = {
        "validation_share": header["validation_share"],
        "image_size": header["codecs"]["x1"]["config"]["size"],
        "image_codec_error": header["reconstruction_error"],
    }
    if len(copies := store.copies("validation")):
        facts["hashes"] = {"validation_copies": copies.tolist()}
    return replace(pairs, facts=pairs.facts | facts)


def recipe_for_store(store: Store, recipe: Recipe, named: bool, overrides: Overrides) -> Recipe:
    """The store's own encoding. What the user asked for by name must agree with it."""
    stored, asked = store.header["settings"], encoding_settings(recipe)
    explicit = {key: value for key, value in asked.items() if named or key in as_settings(overrides)}
    if changes := differences(stored, explicit):
        raise BibridgeError(
            f"{store.folder} was encoded with other settings: {changes}. Prepare the data again."
        )
    return changed(recipe, stored)

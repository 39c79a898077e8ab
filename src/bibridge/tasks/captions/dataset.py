"""What training needs that is particular to captioned images."""

from pathlib import Path
from typing import Any

import numpy as np

from bibridge.config.presets import Overrides, as_settings, changed, differences
from bibridge.config.recipe import Recipe
from bibridge.core.direction import Direction
from bibridge.data.batches import TrainingData
from bibridge.data.sources import PairSource
from bibridge.data.store import Store, encoding_settings
from bibridge.modalities.image.sheets import captioned_sheet, save_image
from bibridge.modalities.text.codec import TextCodec
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.authors.layout import AuthorsFolder
from bibridge.tasks.captions.readers import open_source
from bibridge.training.trainer import Preview

_PREVIEW_ROWS = 8


def open_pairs(data: Any, recipe: Recipe) -> PairSource:
    settings = recipe.data
    return open_source(
        data,
        image_column=settings.image_column,
        text_column=settings.text_column,
        image_root=settings.image_root,
    )


def recipe_for_store(store: Store, recipe: Recipe, named: bool, overrides: Overrides) -> Recipe:
    """The store's own encoding. What the user asked for by name must agree with it."""
    stored, asked = store.header["settings"], encoding_settings(recipe)
    explicit = {key: value for key, value in asked.items() if named or key in as_settings(overrides)}
    if changes := differences(stored, explicit):
        raise BibridgeError(
            f"{store.folder} was encoded with other settings: {changes}. Prepare the data again."
        )
    return changed(recipe, stored)


def recipe_for_authors(folder: AuthorsFolder, recipe: Recipe, overrides: Overrides) -> Recipe:
    """The folder names its VAE and its tokenizer. Only a single setting can name a copy of them instead."""
    named = {
        "image.vae": folder.images.vae_model,
        "text.model": folder.tokens.text_model or folder.images.text_model,
    }
    asked = as_settings(overrides)
    models = {key: asked.get(key) or name for key, name in named.items()}
    for key in (key for key, name in models.items() if not name):
        raise BibridgeError(f"{folder.root} does not say which {key} encoded it. Add --set {key}=NAME.")
    return changed(recipe, models)


def sample_sheets(data: TrainingData, folder: Path) -> Preview:
    """Draws images for a few captions, and captions for their images: held-out ones if there are any."""
    pairs = data.validation or data.train
    batch = pairs.take(np.arange(min(_PREVIEW_ROWS, len(pairs))))

    def draw(model: BridgeModel, step: int) -> None:
        text, image = model.codecs
        assert isinstance(text, TextCodec)
        rows, sampling = batch.to(model.device), Sampling.of(model)
        x0, x1 = text.endpoint(rows.x0), image.endpoint(rows.x1)
        images, captions = [], []
        if Direction.FORWARD in model.predictor.directions:
            images += image.decode(sampling.cross(x0, Direction.FORWARD))
            captions += [f"drawn from: {caption}" for caption in text.spell(rows.x0)]
        if Direction.REVERSE in model.predictor.directions:
            images += image.decode(x1)
            captions += [
                f"read as: {caption}" for caption in text.decode(sampling.cross(x1, Direction.REVERSE))
            ]
        save_image(captioned_sheet(images, captions, len(rows)), folder / f"samples-{step:09d}.png")

    return draw

"""The task of the folders that the authors' encoder writes: captioned images that are read in place."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bibridge.config.presets import Overrides, as_settings, changed
from bibridge.config.recipe import Recipe
from bibridge.data.sources import Skip
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.authors.layout import NO_TOKENS, AuthorsFolder, is_authors_folder
from bibridge.tasks.authors.rows import take_census
from bibridge.tasks.authors.training_data import authors_training_data, lack_of_pairs
from bibridge.tasks.captions.dataset import EncodedCaptions
from bibridge.tasks.captions.task import CaptionTask
from bibridge.tasks.task import Claim, Dataset, Inheritance, Inspection, Request


class AuthorsTask(CaptionTask):
    name, preset, cuda_preset = "authors", "paper-l", "paper-l"

    @property
    def model_task(self) -> str:
        return CaptionTask.name

    def claim(self, data: Any, flagged: bool) -> Claim:
        return Claim.CERTAIN if is_authors_folder(data) else Claim.NONE

    def open(self, request: Request, recipe: Recipe) -> Dataset:
        folder = AuthorsFolder(Path(request.data))
        recipe = _recipe_for(folder, recipe, request.overrides)
        return EncodedCaptions(request, recipe, authors_training_data(folder, recipe, request.processes))

    def inspect(self, data: Any, recipe: Recipe) -> Inspection:
        folder = AuthorsFolder(Path(data))
        census = take_census(folder)
        skips = [
            Skip(f"shard {shard} row {row}", NO_TOKENS)
            for shard in census.without_tokens
            for row in np.flatnonzero(folder.has_image(shard) & ~folder.has_pair(shard)).tolist()
        ]
        facts = {
            "shards": len(folder.ids),
            "latent_shape": list(folder.images.latent_shape),
            "tokens_a_caption": folder.tokens.token_seq_len,
            "vae": folder.images.vae_model,
            "text_model": folder.tokens.text_model or folder.images.text_model,
        }
        pairs = sum(census.pairs.values())
        return Inspection("the authors' encoded folder", pairs, facts, skips, lack_of_pairs(folder, census))

    def is_encoded(self, data: Any) -> bool:
        return True

    def inheritance(self, origin: Origin, data: Any) -> Inheritance:
        # These may name copies of the folder's own, which are then compared with the model's by content.
        return replace(super().inheritance(origin, data), released=("image.vae", "text.model"))


AUTHORS = AuthorsTask()


def _recipe_for(folder: AuthorsFolder, recipe: Recipe, overrides: Overrides) -> Recipe:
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

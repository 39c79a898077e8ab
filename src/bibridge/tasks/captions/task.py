"""The task of captioned images."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

from bibridge.config.recipe import Recipe
from bibridge.data.store import is_store
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.dataset import CaptionedImages, EncodedCaptions, cannot_be_scored, open_pairs
from bibridge.tasks.captions.family import family_of
from bibridge.tasks.captions.inspecting import inspect_images, inspect_store
from bibridge.tasks.captions.methods import caption_methods
from bibridge.tasks.captions.scoring.options import CaptionScoreOptions
from bibridge.tasks.captions.settings import READING_KEYS, CaptionSettings
from bibridge.tasks.captions.stores import open_store, recipe_for_store, stored_pairs
from bibridge.tasks.captions.verbs import CaptionVerbs
from bibridge.tasks.methods import Methods
from bibridge.tasks.task import Claim, Dataset, Inheritance, Inspection, Request, Task


class CaptionTask(Task):
    name, noun, description = "captions", "images", "captioned images"
    verbs, rank, has_features = CaptionVerbs, 3, True
    usage = 'images = pipe.imagine(["a prompt"])', 'captions = pipe.caption(["picture.png"])'
    preset, cuda_preset = "laptop", "gpu"
    flags = MappingProxyType({key: f"data.{key}" for key in READING_KEYS})
    own_settings = (
        "data",
        "text",
        "image",
        "finish",
        "compact",
        "train.jitter",
        "train.live",
        "train.workers",
    )
    score_options = CaptionScoreOptions

    def claim(self, data: Any, flagged: bool) -> Claim:
        # It reads so many forms that its messages serve best for data that nobody recognises.
        return Claim.FALLBACK

    def open(self, request: Request, recipe: Recipe) -> Dataset:
        if recipe[CaptionSettings].dino_folder:
            raise BibridgeError(
                "data.dino_folder goes only with one of the authors' encoded folders. Leave it out."
            )
        if not is_store(request.data):
            return CaptionedImages(request, recipe)
        store = open_store(request.data)
        if request.origin is None:
            recipe = recipe_for_store(store, recipe, request.names_recipe, request.overrides)
        return EncodedCaptions(request, recipe, stored_pairs(store, recipe))

    def open_for_scoring(self, request: Request, recipe: Recipe) -> Dataset:
        if request.data is None:
            raise BibridgeError("Give DATA: the captioned images to score on.")
        if self.is_encoded(request.data):
            raise cannot_be_scored(request.data)
        return CaptionedImages(request, recipe)

    def inspect(self, data: Any, recipe: Recipe) -> Inspection:
        if is_store(data):
            return inspect_store(open_store(data))
        return inspect_images(open_pairs(data, recipe), recipe[ImageSettings].smallest_side)

    def prepare(self, request: Request, recipe: Recipe) -> Callable[[Path], object]:
        if self.is_encoded(request.data):
            raise BibridgeError(f"{request.data} is encoded already. Give it straight to `bibridge train`.")
        return partial(CaptionedImages(request, recipe).store, recipe)

    def is_encoded(self, data: Any) -> bool:
        return is_store(data)

    def inheritance(self, origin: Origin, data: Any) -> Inheritance:
        return family_of(origin.model).inheritance(origin)

    def methods(self, recipe: Recipe) -> Methods:
        return caption_methods(recipe)


CAPTIONS = CaptionTask()

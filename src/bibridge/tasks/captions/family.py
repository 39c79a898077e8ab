"""The steps in which one design of model for captioned images may differ from another."""

from collections.abc import Container

import numpy as np
import torch

from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.modalities.picture.encoder import PictureEncoder
from bibridge.modalities.picture.fitting import fit_image_codec
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.modalities.picture.square import ImageCodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.encoder import SentenceEncoder
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.spread import SpreadTextCodec
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.origin import Origin
from bibridge.runtime.registry import FAMILIES
from bibridge.tasks.captions.fine_tuning import adopting, inheritance_of
from bibridge.tasks.captions.settings import EncoderSettings
from bibridge.tasks.task import Inheritance


class Family:
    """The general design. A subclass in `FAMILIES` takes over where a recipe sets anything in its section."""

    def fit_codecs(
        self, captions: list[str], squares: np.ndarray, recipe: Recipe, device: torch.device
    ) -> tuple[TextCodec, ImageCodec]:
        """To a sample of the training pairs, whose pictures are (N, size, size, 3) uint8."""
        # They come first, so that a model that cannot be had fails before anything slow.
        encoders = _encoders(recipe[EncoderSettings])
        image = fit_image_codec(squares, recipe[ImageSettings]).to(device)
        text_codec = SpreadTextCodec if recipe[TextSettings].spread else TextCodec
        text = text_codec.fit(captions, image.shape, recipe, device)
        text.encoder, image.encoder = encoders
        return text, image

    def inheritance(self, origin: Origin) -> Inheritance:
        return inheritance_of(origin)

    def adopted(self, origin: Origin, data: TrainingData, name: str) -> TrainingData:
        """Pairs that were encoded already, for fine-tuning `origin`."""
        return adopting(origin, data, name)

    def mixed(self, origin: Origin, data: TrainingData, recipe: Recipe) -> TrainingData:
        """The new pairs, with any others that fine-tuning `origin` is to go on learning from."""
        return data


def family_of(subject: Recipe | BridgeModel) -> Family:
    used: Container[str] = (
        subject.model_sections() if isinstance(subject, Recipe) else subject.config.sections
    )
    return next((FAMILIES[name] for name in FAMILIES.names() if name in used), Family())


def _encoders(settings: EncoderSettings) -> tuple[SentenceEncoder | None, PictureEncoder | None]:
    return (
        SentenceEncoder.pretrained(settings.text) if settings.text else None,
        PictureEncoder.pretrained(settings.image, settings.image_size) if settings.image else None,
    )

"""How a catalogue's codecs are fitted, and how its model is fine-tuned."""

from dataclasses import replace

import numpy as np
import torch

from bibridge.catalogue.meaning_fitting import fit_meaning_codec
from bibridge.catalogue.replay import with_replay
from bibridge.catalogue.settings import CompactSettings
from bibridge.catalogue.sharpener import SMALLEST_CELL
from bibridge.catalogue.whole_picture import WholeImageCodec
from bibridge.config.presets import load_recipe
from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.modalities.picture.square import ImageCodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.settings import TextSettings
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.family import Family
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.task import Inheritance

_LARGEST_SIZE = 128
_REPLAY = 0.6


class Catalogue(Family):
    def fit_codecs(
        self, captions: list[str], squares: np.ndarray, recipe: Recipe, device: torch.device
    ) -> tuple[TextCodec, ImageCodec]:
        own, image, text = recipe[CompactSettings], recipe[ImageSettings], recipe[TextSettings]
        if own.vary_by_keyword and recipe.network.kind != "keyword-mlp":
            raise BibridgeError(
                "compact.vary_by_keyword needs the network keyword-mlp. Use --recipe compact."
            )
        if not own.whole:
            if own.lexicon or own.phrasings:
                raise BibridgeError(
                    "compact.lexicon and compact.phrasings need compact.whole. Use --recipe compact."
                )
            return super().fit_codecs(captions, squares, recipe, device)
        if (
            image.vae
            or text.model
            or recipe.repa.weight
            or image.size % SMALLEST_CELL
            or image.size > _LARGEST_SIZE
        ):
            raise BibridgeError(
                f"compact.whole needs an image.size that is a multiple of {SMALLEST_CELL} up to {_LARGEST_SIZE}, and "
                "has no use for image.vae, text.model or REPA. For those, use --recipe laptop."
            )
        codec = fit_meaning_codec(captions, text, own)
        return codec, WholeImageCodec.fit(squares, codec.shape[0]).to(device)

    def inheritance(self, origin: Origin) -> Inheritance:
        text, image = text_and_image(origin.model.codecs)
        if not isinstance(image, WholeImageCodec):
            return super().inheritance(origin)
        # The starter stops sampling early, which would cost the new data its spread.
        smallest = min(each.sampling.smallest_noise for each in (origin.model.config, load_recipe("compact")))
        shown = {
            "text.tokens": text.packing.length,
            "image.size": image.size,
            "sampling.smallest_noise": smallest,
        }
        return Inheritance("compact", shown, largest_batch=(96, 128), suggested={"compact.replay": _REPLAY})

    def adopted(self, origin: Origin, data: TrainingData, name: str) -> TrainingData:
        if not isinstance(origin.model.x1, WholeImageCodec):
            return super().adopted(origin, data, name)
        if any(
            ours.shareable().fingerprint() != theirs.shareable().fingerprint()
            for ours, theirs in zip(origin.model.codecs, data.codecs, strict=True)
        ):
            raise BibridgeError(
                f"{name} was encoded with other words or pictures than {origin.name} has. "
                "Give the captioned images themselves as DATA."
            )
        return replace(data, codecs=origin.model.codecs)

    def mixed(self, origin: Origin, data: TrainingData, recipe: Recipe) -> TrainingData:
        return data if origin.is_teacher else with_replay(origin, data, recipe)


CATALOGUE = Catalogue()

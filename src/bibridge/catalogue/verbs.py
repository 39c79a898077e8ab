"""What the verbs of captioned images do differently for a catalogue."""

import warnings
from collections.abc import Sequence

from PIL import Image
from torch import Tensor

from bibridge.catalogue.meaning import MeaningCodec
from bibridge.catalogue.novelty import warn_of_novel_pictures
from bibridge.catalogue.settings import CompactSettings
from bibridge.catalogue.trimming import find_subject, trimmed
from bibridge.catalogue.variations import CatalogueSampling
from bibridge.modalities.picture.files import open_image
from bibridge.modalities.picture.inputs import ImageInput
from bibridge.tasks.captions.masking import View
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.captions.verbs import CaptionVerbs


class CatalogueVerbs(CaptionVerbs):
    sampling = CatalogueSampling

    def view_of(self, image: Image.Image) -> View | None:
        trims = self.model.config.settings(CompactSettings).trim_margins
        return find_subject(image, text_and_image(self.model.codecs)[1].size) if trims else None

    def encode_pictures(self, images: Sequence[ImageInput], first_row: int = 0) -> Tensor:
        if self.model.config.settings(CompactSettings).trim_margins:
            size = text_and_image(self.model.codecs)[1].size
            images = [trimmed(open_image(image), size) for image in images]
        endpoints = super().encode_pictures(images, first_row)
        warn_of_novel_pictures(self.model, endpoints, first_row)
        return endpoints

    def known_captions(self) -> list[str]:
        return list(codec.phrasings) if isinstance(codec := self.model.x0, MeaningCodec) else []

    def nearest_captions(self, prompt: str) -> list[str]:
        if not isinstance(codec := self.model.x0, MeaningCodec) or not (codec.phrasings and prompt.strip()):
            return []
        with warnings.catch_warnings(action="ignore"):
            return codec.suggestions(prompt)

"""The two codecs of a model of captioned images, with their types."""

from bibridge.modalities.picture.square import ImageCodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.model.codec import Codecs


def text_and_image(codecs: Codecs) -> tuple[TextCodec, ImageCodec]:
    text, image = codecs
    assert isinstance(text, TextCodec) and isinstance(image, ImageCodec)
    return text, image

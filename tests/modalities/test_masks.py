"""Masks as painting, labelling and array programs write them."""

import numpy as np
import pytest
from PIL import Image

from bibridge import BibridgeError
from bibridge.modalities.picture.masks import read_mask

HAT = np.zeros((16, 16), np.uint8)
HAT[:5] = 1


def coloured(inside, outside):
    return Image.fromarray(np.array([outside, inside], np.uint8)[HAT])


def with_palette(indices, palette, **info):
    (image := Image.fromarray(indices)).putpalette(palette)
    image.info = info
    return image


MASKS = {
    "white layer": coloured((255, 255, 255, 255), (0, 0, 0, 0)),
    "hidden white": coloured((255, 255), (255, 0)),
    "red layer": coloured((200, 0, 0, 255), (255, 255, 255, 0)),
    "opaque alpha": coloured((255, 255, 255, 255), (0, 0, 0, 255)),
    "blue on black": coloured((0, 0, 128), (0, 0, 0)),
    "classes": with_palette(HAT, [0, 0, 0, 128, 0, 0]),
    "classes without black": with_palette(HAT, [68, 1, 84, 253, 231, 37]),
    "classes without colours": with_palette(HAT, [0] * 6),
    "white comes first": with_palette(1 - HAT, [255, 255, 255, 0, 0, 0]),
    "palette layer": with_palette(HAT, [255] * 6, transparency=0),
    "class numbers": Image.fromarray(HAT * np.arange(1, 17, dtype=np.uint8)),
    "instances": Image.fromarray(HAT * np.arange(300, 316, dtype=np.uint16)),
    "bools": HAT > 0,
    "floats": HAT * 1.0,
    "integers": HAT.astype(int) * 255,
}


@pytest.mark.parametrize("name", MASKS)
def test_what_was_marked_changes_fully(name):
    assert np.array_equal(read_mask(MASKS[name], (16, 16), "it"), 255 * HAT)


def test_grey_and_thin_paint_blend():
    for mask in (coloured(100, 0), coloured((255, 255, 255, 100), (0, 0, 0, 0)), HAT * 100 / 255):
        assert np.array_equal(read_mask(mask, (16, 16), "it"), 100 * HAT)


def test_a_mask_that_can_be_read_both_ways_is_refused():
    erased = np.dstack([np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8), 255 - 255 * HAT])
    for mask in (coloured((0, 0, 0, 255), (0, 0, 0, 0)), Image.fromarray(erased)):
        with pytest.raises(BibridgeError, match="partly transparent"):
            read_mask(mask, (16, 16), "it")
    with pytest.raises(BibridgeError, match="no black"):
        read_mask(coloured((255, 0, 0), (255, 255, 255)), (16, 16), "it")

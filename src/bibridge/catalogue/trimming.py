"""Finding a cut-out picture, such as an icon, in a screenshot of it."""

from functools import partial

import numpy as np
from PIL import Image

from bibridge.tasks.captions.masking import View

# Of the largest difference in a channel. It lets the ringing of a JPEG pass as background.
_TOLERANCE = 28
_PLAIN_SHARE_OF_BORDER = 0.9
# The subject's share of the frame: what is given to it, and what is left alone.
_FILL, _TIGHT = 0.95, 0.85
_LARGEST_SIDE = 1024
_WHITE = np.full(3, 255.0)


def trimmed(image: Image.Image, size: int) -> Image.Image:
    return subject.square if (subject := find_subject(image, size)) else image


def find_subject(image: Image.Image, size: int) -> View | None:
    """The subject, centred on white. None for an RGB image that is trimmed already, or has no plain border."""
    small = image.copy()
    small.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    pixels = np.array(small)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    colour = np.median(border, axis=0)
    plain = np.abs(pixels - colour).max(2) <= _TOLERANCE
    if plain.all() or np.mean(np.abs(border - colour).max(1) <= _TOLERANCE) < _PLAIN_SHARE_OF_BORDER:
        return None
    rows, columns = np.flatnonzero(~plain.all(1)), np.flatnonzero(~plain.all(0))
    extent = max(np.ptp(rows), np.ptp(columns)) + 1
    is_white = colour.min() >= 255 - _TOLERANCE / 4
    if is_white and small.width == small.height and (small.width <= size or extent >= _TIGHT * small.width):
        return None

    side = round(extent / _FILL)
    square = Image.new("RGB", (side, side), "white")
    left, top = (int(side - 1 - span[0] - span[-1]) // 2 for span in (columns, rows))
    square.paste(small if is_white else _with_background(small, colour, _WHITE), (left, top))
    x0, y0, x1, y1 = (
        round(edge * image.width / small.width) for edge in (-left, -top, side - left, side - top)
    )
    box = x0, y0, x1, y1
    return (
        View(square, box)
        if is_white
        else View(square, box, partial(_with_background, old=_WHITE, new=colour))
    )


def _with_background(image: Image.Image, old: np.ndarray, new: np.ndarray) -> Image.Image:
    """Only what the border reaches is background: a dark eye on a dark page stays dark."""
    from scipy import ndimage

    pixels = np.array(image)
    regions = ndimage.label(np.pad(np.abs(pixels - old).max(2) <= _TOLERANCE, 1, constant_values=True))[0]
    pixels[(regions == regions[0, 0])[1:-1, 1:-1]] = new
    return Image.fromarray(pixels)

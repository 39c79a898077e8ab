"""Finding a cut-out picture, such as an icon, in a screenshot of it."""

import numpy as np
from PIL import Image

# Of the largest difference in a channel. It lets the ringing of a JPEG pass as background.
_TOLERANCE = 28
_PLAIN_SHARE_OF_BORDER = 0.9
# The subject's share of the frame: what is given to it, and what is left alone.
_FILL, _TIGHT = 0.95, 0.85
_LARGEST_SIDE = 1024


def trimmed(image: Image.Image, size: int) -> Image.Image:
    """The subject centred on a white square. An RGB image that is so already, or has no plain border, stays."""
    small = image.copy()
    small.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    pixels = np.array(small)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    colour = np.median(border, axis=0)
    plain = np.abs(pixels - colour).max(2) <= _TOLERANCE
    if plain.all() or np.mean(np.abs(border - colour).max(1) <= _TOLERANCE) < _PLAIN_SHARE_OF_BORDER:
        return image
    rows, columns = np.flatnonzero(~plain.all(1)), np.flatnonzero(~plain.all(0))
    extent = max(np.ptp(rows), np.ptp(columns)) + 1
    is_white = colour.min() >= 255 - _TOLERANCE / 4
    if is_white and small.width == small.height and (small.width <= size or extent >= _TIGHT * small.width):
        return image

    # Only what the border reaches is background: a dark eye on a dark page stays dark.
    if not is_white:
        from scipy import ndimage

        regions = ndimage.label(np.pad(plain, 1, constant_values=True))[0]
        pixels[(regions == regions[0, 0])[1:-1, 1:-1]] = 255
    side = round(extent / _FILL)
    square = Image.new("RGB", (side, side), "white")
    left, top = (int(side - 1 - span[0] - span[-1]) // 2 for span in (columns, rows))
    square.paste(Image.fromarray(pixels), (left, top))
    return square

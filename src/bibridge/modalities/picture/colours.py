"""From the numbers in a picture to the 8-bit sRGB that shows it: colour profiles, and deep pictures."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

from bibridge.runtime.errors import warn

# The white of 8, 10, 12, 14 and 16 bits. Cameras and scanners store any of them in 16.
_WHITES = (255, 1023, 4095, 16383, 65535)
_LEAST_CONTRAST = 1 / 8
_SPACES = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}


def in_srgb(image: Image.Image, profile: object) -> Image.Image:
    """RGB, from an opaque RGB, grey or CMYK image. As in a viewer, a damaged or unfitting profile is ignored."""
    transform = _to_srgb(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if _SPACES.get(source.profile.xcolor_space) != mode:
            return None
        # Without the flag, LittleCMS rounds the dark end of a grey curve by up to ten levels.
        flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    # Most profiles are sRGB itself, whose pictures are left exactly as they are.
    colours = np.array(list(product(range(0, 256, 51), repeat=len(mode))), np.uint8)
    probe = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None


def to_eight_bits(stored: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """Deep values as uint8. Their type seldom says what white is, so the values themselves must."""
    known = np.ones_like(stored, bool) if known is None else known
    values = np.where(known, stored, 0).astype(np.float32)
    low, high = (float(extreme(values[known])) if known.any() else 0.0 for extreme in (np.min, np.max))
    is_float, is_16_bit = stored.dtype.kind == "f", stored.dtype.itemsize == 2
    black, white = 0.0, next((each for each in (1,) * is_float + _WHITES if high <= each), high)
    if not is_float and 0 <= low <= high <= _WHITES[-1] and _is_widened(stored[known].astype(np.uint16)):
        white = _WHITES[-1]
    elif low < 0 or 0 < high - low < _LEAST_CONTRAST * white:
        black, white = low, high
        warn(
            "A deep picture uses a narrow part of its range, and was stretched from its darkest value to its "
            "brightest. To choose the range yourself, save it in 8 bits."
        )
    elif is_16_bit and white < _WHITES[-1]:
        warn(
            f"A 16-bit picture has no value above {white:,}, so that was taken for white. To choose the range "
            "yourself, save it in 8 bits."
        )
    scaled = (values - black) * (255 / ((white - black) or 1))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _is_widened(stored: np.ndarray) -> bool:
    """Whether it was made from 8 bits, and so has the whole range, however dark it is."""
    return not (stored % 257).any() or not (stored % 256).any()

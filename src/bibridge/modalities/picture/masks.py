"""Masks: what is white may change, and what is black comes back as it was."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.modalities.picture.files import open_image
from bibridge.modalities.picture.inputs import name_of, one_image
from bibridge.runtime.errors import BibridgeError, warn


def read_mask(mask: Any, size: tuple[int, int], of: str) -> Image.Image:
    """Grey, for the picture of that `size` that is called `of`. Where it is transparent it counts as white."""
    given = one_image(mask)
    name, grey = name_of(given, "in memory"), open_image(given).convert("L")
    if grey.size != size:
        raise BibridgeError(
            f"The mask {name} is {grey.width} x {grey.height}, and {of} is {size[0]} x {size[1]}. "
            "Give a mask of the picture's own size."
        )
    brightest = np.asarray(grey).max()
    if brightest == 0:
        warn(f"The mask {name} is all black, so nothing changes. White marks what may.")
    # Programs write masks as 0 and 1.
    return grey.point(lambda value: 255 * bool(value)) if brightest == 1 else grey


def mask_weights(mask: Image.Image, size: tuple[int, int], device: torch.device) -> Tensor:
    """(1, 1, H, W): how much of each pixel of that size may change."""
    return torch.from_numpy(np.array(mask.resize(size, Image.Resampling.BOX)))[None, None].to(device) / 255


def pasted(new: Image.Image, original: Image.Image, mask: Image.Image, blend: bool = True) -> Image.Image:
    """The original, with the new picture where the mask is white. Grey mixes the two, or else takes the nearer."""
    are_deep = all(each.mode.startswith(("I", "F")) for each in (new, original))
    if not are_deep and (new.mode, new.getpalette()) != (original.mode, original.getpalette()):
        new, original = open_image(new), open_image(original)
    old, share = np.asarray(original), np.asarray(mask) / 255
    share = (share if blend and original.mode not in ("1", "P") else share >= 0.5).reshape(
        *share.shape, *[1] * (old.ndim - 2)
    )
    mixed = share * np.asarray(new, np.float64) + (1.0 - share) * old
    result = Image.fromarray((mixed if original.mode == "F" else np.rint(mixed)).astype(old.dtype))
    if palette := original.getpalette():
        result.putpalette(palette)
    return result

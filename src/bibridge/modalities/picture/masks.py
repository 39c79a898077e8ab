"""Masks: what is white may change, and what is black comes back as it was."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.modalities.picture.files import read_picture
from bibridge.modalities.picture.inputs import one_picture
from bibridge.modalities.picture.picture import Picture, Size
from bibridge.runtime.errors import BibridgeError, warn

# Up to here a value is black to the eye, as the ringing of a JPEG or the number of a class is.
_DARK = 40
_FEW_COLOURS, _PAINTED_SHARE = 8, 0.9


def read_mask(mask: Any, size: Size, of: str) -> Image.Image:
    """Grey, for the picture of that `size` that is called `of`."""
    picture = read_picture(one_picture(mask))
    name = picture.name.replace("the image", "in memory")
    if picture.size != size or picture.stack:
        found = picture.words if picture.stack else "{} x {}".format(*picture.size)
        raise BibridgeError(
            f"The mask {name} is {found}, and {of} is {size[0]} x {size[1]}. Give a mask of the picture's own size."
        )
    grey = _weights(picture, name)
    if not grey.any():
        warn(f"The mask {name} is all black, so nothing changes. White marks what may.")
    return Image.fromarray(grey)


def _weights(mask: Picture, name: str) -> np.ndarray:
    """(H, W) uint8. Paint of any colour and classes of any number count as white, and transparency as black."""
    first = mask.values[..., 0]
    if mask.channels == 1 and mask.dtype.kind in "ui" and mask.dtype != np.uint8:
        is_ramp = first.max() in (255, 65535)
        return np.rint(first.clip(0) * (255 / first.max()) if is_ramp else 255 * (first > 0)).astype(np.uint8)
    if mask.dtype.kind == "f":
        values = np.nan_to_num(mask.values).clip(0)
        mask = replace(mask, values=np.rint(values * (255 / max(1, values.max()))).astype(np.uint8))
    tones, opacity = replace(mask, fill=None).tones_and_opacity()
    brightest = tones.max(2)
    is_layer = opacity is not None and opacity.min() < 128
    seen = np.ones_like(first, bool) if opacity is None else opacity > 0
    if is_layer and seen.any():
        coarse = tones[seen] // 16 @ 16 ** np.arange(tones.shape[2])
        counts = np.sort(np.unique(coarse, return_counts=True)[1])
        if not brightest[seen].any() or counts[-_FEW_COLOURS:].sum() < _PAINTED_SHARE * counts.sum():
            raise BibridgeError(
                f"The mask {name} is partly transparent, and does not say whether that part or the rest may change. "
                "Paint what may change in white, on black or on a transparent layer."
            )
    if (np.ptp(tones, axis=2)[seen] > _DARK).any():
        if is_layer or brightest.min() <= _DARK:
            grey = 255 * (brightest > _DARK)
        elif mask.palette is not None:
            grey = 255 * (first > 0)
        else:
            raise BibridgeError(
                f"The mask {name} has colours, and no black to mark what stays. Save it in black and white."
            )
    elif brightest.max() <= _DARK:
        grey = 255 * ((first if mask.palette is not None and not brightest.any() else brightest) > 0)
    else:
        grey = brightest
    return (grey if opacity is None else np.rint(grey * (opacity / 255))).astype(np.uint8)


def mask_weights(mask: Image.Image, size: Size, device: torch.device) -> Tensor:
    """(1, 1, H, W): how much of each pixel of that size may change."""
    return torch.from_numpy(np.array(mask.resize(size, Image.Resampling.BOX)))[None, None].to(device) / 255


def pasted(new: Picture, original: Picture, mask: Image.Image, blend: bool = True) -> Picture:
    """The original, with the new picture where the mask is white. Grey mixes the two, or else takes the nearer."""
    are_alike = new.channels == original.channels and np.array_equal(new.palette, original.palette)  # type: ignore[arg-type]
    if not are_alike or (new.dtype != original.dtype and 1 in (new.dtype.itemsize, original.dtype.itemsize)):
        new, original = read_picture(new.rgb()), read_picture(original.rgb())
    old, share = original.values, np.asarray(mask)[..., None] / 255
    share = share if blend and original.palette is None and old.dtype != bool else share >= 0.5
    mixed = np.where(share < 1, share * new.values + (1.0 - share) * old, new.values)
    mixed = (mixed if old.dtype.kind == "f" else np.rint(mixed)).astype(old.dtype)
    return replace(original, values=np.where(share > 0, mixed, old))

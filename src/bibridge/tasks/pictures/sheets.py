"""Pictures to look at: a grid with a heading over each column, and the sample sheets of a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from bibridge.modalities.picture.codec import picture_codecs
from bibridge.modalities.picture.formats import Format
from bibridge.modalities.picture.sheets import captioned_sheet, save_image
from bibridge.model.bridge_model import BridgeModel
from bibridge.sampling.sampling import Sampling
from bibridge.training.trainer import Preview

PREVIEW_PAIRS = 4
_LARGEST_PREVIEW = 256


def tile(format: Format, pixels: np.ndarray) -> Image.Image:
    """A square for a sheet, with the whole picture in it and its pixels unblurred."""
    picture = Image.fromarray(format.colours(pixels))
    side = min(max(picture.size) * -(-128 // max(picture.size)), _LARGEST_PREVIEW)
    method = Image.Resampling.NEAREST if side >= max(picture.size) else Image.Resampling.BOX
    return ImageOps.pad(picture, (side, side), method, color="white")


def sample_sheets(pairs: Sequence[Sequence[np.ndarray]], sides: tuple[str, str], folder: Path) -> Preview:
    """A row for each pair of pixels: for each direction the source, and two draws of the other side."""
    pairs = [[np.array(side[:_LARGEST_PREVIEW, :_LARGEST_PREVIEW]) for side in pair] for pair in pairs]

    def draw(model: BridgeModel, step: int) -> Path:
        tiles: list[Image.Image] = []
        sampling, captions = Sampling.of(model), []
        for pair in pairs:
            for direction in model.predictor.directions:
                source, target = direction.order(*picture_codecs(model.codecs))
                given, (name, other) = direction.order(*pair)[0], direction.order(*sides)
                start = source.endpoint(torch.from_numpy(np.stack([given] * 2)).to(model.device))
                drawn = target.pixels(sampling.cross(start, direction, len(tiles)))
                tiles += [tile(source.format, given), *(tile(target.format, each) for each in drawn)]
                captions += [f"real {name}", f"drawn {other}", f"drawn {other}"]
        path = folder / f"samples-{step:09d}.png"
        save_image(captioned_sheet(tiles, captions, len(tiles) // len(pairs)), path)
        return path

    return draw

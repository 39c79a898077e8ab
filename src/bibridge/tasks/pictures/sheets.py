"""Pictures to look at: a grid with a heading over each column, and the sample sheets of a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bibridge.modalities.picture import sheets
from bibridge.modalities.picture.codec import picture_codecs
from bibridge.modalities.picture.files import save_image
from bibridge.modalities.picture.formats import Format
from bibridge.modalities.picture.sheets import captioned_sheet
from bibridge.model.bridge_model import BridgeModel
from bibridge.sampling.sampling import Sampling
from bibridge.training.trainer import Preview

PREVIEW_PAIRS = 4
_LARGEST_PREVIEW = 256


def tile(format: Format, pixels: np.ndarray) -> Image.Image:
    return sheets.tile(format.colours(pixels))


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

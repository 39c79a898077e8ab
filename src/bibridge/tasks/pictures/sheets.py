"""The sample sheets of a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from bibridge.modalities.picture.codec import picture_codecs
from bibridge.modalities.picture.files import save_image
from bibridge.modalities.picture.sheets import LARGEST_TILE, captioned_sheet, tile
from bibridge.model.bridge_model import BridgeModel
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.pictures.crops import middles
from bibridge.tasks.pictures.paths import crossed
from bibridge.training.trainer import Preview

PREVIEW_PAIRS = 4


def sample_sheets(pairs: Sequence[Sequence[np.ndarray]], sides: tuple[str, str], folder: Path) -> Preview:
    """A row for each pair of pixels: for each direction the source, and two draws of the other side."""
    pairs = [middles(pair, LARGEST_TILE) for pair in pairs]

    def draw(model: BridgeModel, step: int) -> Path:
        tiles: list[Image.Image] = []
        sampling, captions = Sampling.of(model), []
        for pair in pairs:
            for direction in model.predictor.directions:
                source, target = (codec.content for codec in direction.order(*picture_codecs(model.codecs)))
                given, (name, other) = direction.order(*pair)[0], direction.order(*sides)
                drawn = crossed(sampling, direction, np.stack([given] * 2), sampling.noise(len(tiles), 2))
                tiles += [tile(source.colours(given)), *(tile(target.colours(each)) for each in drawn)]
                captions += [f"real {name}", f"drawn {other}", f"drawn {other}"]
        path = folder / f"samples-{step:09d}.png"
        save_image(captioned_sheet(tiles, captions, len(tiles) // len(pairs)), path)
        return path

    return draw

"""The sample sheets of a run on captioned images."""

from pathlib import Path

import numpy as np

from bibridge.core.direction import Direction
from bibridge.data.batches import TrainingData
from bibridge.modalities.picture.files import save_image
from bibridge.modalities.picture.sheets import captioned_sheet
from bibridge.model.bridge_model import BridgeModel
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.sides import text_and_image
from bibridge.training.trainer import Preview

_PREVIEW_ROWS = 8


def sample_sheets(data: TrainingData, folder: Path) -> Preview:
    """Draws images for a few captions, and captions for their images: held-out ones if there are any."""
    pairs = data.validation or data.train
    batch = pairs.take(np.arange(min(_PREVIEW_ROWS, len(pairs))))

    def draw(model: BridgeModel, step: int) -> Path:
        text, image = text_and_image(model.codecs)
        rows, sampling = batch.to(model.device), Sampling.of(model)
        x0, x1 = text.endpoint(rows.x0), image.endpoint(rows.x1)
        images, captions = [], []
        if Direction.FORWARD in model.predictor.directions:
            images += image.decode(sampling.cross(x0, Direction.FORWARD))
            captions += [f"drawn from: {caption}" for caption in text.spell(rows.x0)]
        if Direction.REVERSE in model.predictor.directions:
            images += image.decode(x1)
            features = None if rows.x1_features is None else rows.x1_features.float()
            written = text.decode(sampling.cross(x1, Direction.REVERSE, features=features))
            captions += [f"read as: {caption}" for caption in written]
        path = folder / f"samples-{step:09d}.png"
        save_image(captioned_sheet(images, captions, len(rows)), path)
        return path

    return draw

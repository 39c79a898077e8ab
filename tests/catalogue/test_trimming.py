import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from toy_data import draw_shape, pixels

from bibridge.catalogue.trimming import trimmed
from bibridge.core.noise import SeededNoise


def ring(size, background):
    """Its hole has the colour of a dark page."""
    image = Image.new("RGB", (size, size), background)
    margin = size / 40
    ImageDraw.Draw(image).ellipse(
        (margin, margin, size - margin - 1, size - margin - 1), "#202020", "orange", size // 4
    )
    return image


@pytest.mark.parametrize("background", ["white", "#202020", "lightblue"])
def test_a_screenshot_gives_back_the_cut_out(background):
    page, file = Image.new("RGB", (1400, 500), background), io.BytesIO()
    page.paste(ring(200, background), (900, 40))
    page.save(file, "JPEG", quality=85)
    assert np.square(pixels(trimmed(Image.open(file), 64)) - pixels(ring(200, "white"))).mean() < 0.002


def test_tight_small_blank_and_busy_images_are_left_alone():
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 120, 3), dtype=np.uint8))
    for image in (ring(200, "white"), draw_shape("small red disc"), Image.new("RGB", (99, 5), "red"), photo):
        assert trimmed(image, 64) is image


def test_jitter_moves_about_half_of_the_rows_a_little(shapes_pipeline):
    codec = shapes_pipeline._model.x1
    clean = codec.encode([draw_shape("large red disc")] * 200)
    errors = (
        (codec.augmented(clean, 0.04, SeededNoise(0, torch.arange(200))) - clean).flatten(1).square().mean(1)
    )
    assert 70 < (errors > 0).sum() < 130
    assert errors.max() < (codec.encode([draw_shape("small red disc")]) - clean).square().mean()

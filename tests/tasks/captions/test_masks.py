"""Masks over captioned images, under a codec of patches and one of whole pictures."""

import numpy as np
import pytest
from PIL import Image
from toy_data import COLOURS, draw_shape

import bibridge
from bibridge import BibridgeError

COMPACT = {
    "image.size": 16,
    "text.tokens": 4,
    "network": {"width": 64, "depth": 1},
    "train": {"batch_size": 32, "warmup_steps": 10},
}


@pytest.fixture(scope="module", params=["patches", "whole"])
def pipe(request, shapes, shapes_pipeline, no_loss_plots, tmp_path_factory):
    if request.param == "patches":
        return shapes_pipeline
    out = tmp_path_factory.mktemp("compact")
    return bibridge.train(shapes, out, recipe="compact", set=COMPACT, steps=200, device="cpu")


def white_from(left, size=(32, 32)):
    mask = Image.new("L", size)
    mask.paste(255, (left, 0, *size))
    return mask


def colour_at(image, place):
    return min(COLOURS, key=lambda name: np.abs(np.subtract(COLOURS[name], image.getpixel(place))).sum())


def test_an_edit_takes_effect_where_the_mask_is_white_and_nowhere_else(pipe):
    source = draw_shape("large red square")
    edit = pipe.edit(
        source, caption="large red square", to="large blue square", mask=white_from(16), frames=2
    )
    assert [colour_at(frame, (24, 16)) for frame in edit.images] == ["red", "blue"]
    assert np.array_equal(np.asarray(edit.images[-1])[:, :16], np.asarray(source)[:, :16])


def test_variations_of_a_wide_picture_keep_its_size_and_what_is_black(pipe):
    source = Image.new("RGB", (50, 32), "yellow")
    source.paste(draw_shape("large green disc"), (18, 0))
    for made in pipe.vary(source, mask=white_from(34, source.size), strength=0.8, count=2, steps=10):
        same = np.asarray(made) == np.asarray(source)
        assert same[:, :34].all() and not same[:, 34:].all()


def test_a_mask_must_fit_an_image(shapes_pipeline, shapes, tmp_path):
    white_from(4, (8, 8)).save(tmp_path / "mask.png")
    with pytest.raises(BibridgeError, match=r"mask\.png is 8 x 8, and .*large-red-disc\.png is 32 x 32"):
        shapes_pipeline.vary(shapes / "large-red-disc.png", mask=tmp_path / "mask.png")
    with pytest.raises(BibridgeError, match="this is a text"):
        shapes_pipeline.vary("large red disc", mask=tmp_path / "mask.png")


def test_white_that_is_wider_than_a_square_changes_to_its_ends(shapes_pipeline):
    source = Image.new("RGB", (96, 32), "cyan")
    (made,) = shapes_pipeline.vary(source, mask=white_from(8, source.size), strength=1, count=1, steps=4)
    changed = (np.asarray(made) != np.asarray(source)).any((0, 2))
    assert changed[8:].all() and not changed[:8].any()


@pytest.mark.parametrize("ground", ["white", "#203040"])
def test_a_model_that_trims_margins_finds_the_subject_under_a_mask(ground):
    pipe = bibridge.Pipeline.from_pretrained("emoji", device="cpu")
    page, apple = Image.new("RGB", (300, 180), ground), pipe.imagine("red apple")[0].resize((80, 80))
    page.paste(apple, (190, 20), Image.fromarray(np.asarray(apple).min(2) < 200))
    edit = pipe.edit(page, caption="red apple", to="green apple", mask=white_from(230, page.size), frames=2)
    first, last = (np.asarray(frame, float)[20:100, 230:270] for frame in edit.images)
    assert np.abs(first - np.asarray(page)[20:100, 230:270]).mean() < 25
    assert last[..., 1].mean() > first[..., 1].mean() + 30
    assert edit.images[-1].getpixel((269, 21)) == pytest.approx(page.getpixel((0, 0)), abs=12)

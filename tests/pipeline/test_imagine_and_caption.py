import numpy as np
import pytest
from PIL import Image
from toy_data import CAPTIONS, TINY, TRAIN_CAPTIONS, draw_shape, nearest_shape, pixels

import bibridge
from bibridge.sampling.sampling import Sampling


@pytest.mark.parametrize("sampler", ["multistep", "bridge", "euler"])
def test_it_translates_both_ways(shapes_pipeline, sampler):
    images = shapes_pipeline.imagine(TRAIN_CAPTIONS, sampler=sampler)
    captions = shapes_pipeline.caption(map(draw_shape, TRAIN_CAPTIONS), sampler=sampler)
    assert np.mean(np.array(list(map(nearest_shape, images))) == TRAIN_CAPTIONS) > 0.9
    assert np.mean(np.array(captions) == TRAIN_CAPTIONS) > 0.9


@pytest.mark.parametrize("sampler", ["multistep", "euler"])
def test_results_depend_on_the_seed_and_the_row_but_not_on_the_batch(shapes_pipeline, monkeypatch, sampler):
    def draw(seed):
        images = shapes_pipeline.imagine(
            CAPTIONS[:3], count=2, seed=seed, sampler=sampler, steps=8, guidance=0.5
        )
        return np.stack([np.asarray(image, dtype=int) for image in images])

    together, other_seed = draw(0), draw(1)
    monkeypatch.setattr(Sampling, "batch_size", 1)
    assert np.abs(draw(0) - together).max() <= 1
    assert np.abs(other_seed - together).max() > 1
    assert np.abs(together[0] - together[1]).max() > 1


@pytest.mark.slow
def test_default_sampling_keeps_the_spread_of_a_caption_with_many_images(tmp_path):
    generator = np.random.default_rng(0)
    reds = generator.choice([50, 200], 600, p=[0.7, 0.3]) + generator.normal(0, 12, 600)
    colours = (
        np.stack([reds, generator.normal(128, 30, 600), np.full(600, 90)], axis=1).clip(0, 255).astype(int)
    )
    pairs = [(Image.new("RGB", (16, 16), tuple(colour)), "a wall") for colour in colours]
    settings = TINY | {"network.directions": "forward", "train.batch_size": 128}
    pipe = bibridge.train(pairs, tmp_path / "m", steps=1200, set=settings)

    drawn = np.stack([255 * pixels(image).mean((0, 1)) for image in pipe.imagine("a wall", count=600)])
    assert np.mean(drawn[:, 0] > 125) == pytest.approx(np.mean(reds > 125), abs=0.07)
    assert drawn[:, :2].std(0) == pytest.approx(colours[:, :2].std(0), rel=0.15)
    with pytest.raises(bibridge.BibridgeError, match="never learned image to text"):
        pipe.caption(pairs[0][0])


def test_images_come_as_objects_or_paths_of_any_size_and_mode(shapes_pipeline, shapes, tmp_path):
    image, path = draw_shape("large red square"), shapes / "large-red-square.png"
    cut_out = image.convert("RGBA")
    cut_out.paste((0, 0, 0, 0), mask=Image.fromarray(np.asarray(image).min(2) == 255))
    inputs = [path, str(path), image.resize((200, 200)), cut_out]
    assert shapes_pipeline.caption(inputs) == ["large red square"] * 4
    assert shapes_pipeline.caption([]) == shapes_pipeline.imagine([]) == []


def test_letter_case_is_forgiven_and_new_words_and_cuts_are_reported(shapes_pipeline):
    assert shapes_pipeline.imagine("Large RED disc") == shapes_pipeline.imagine("large red disc")
    with pytest.warns(bibridge.BibridgeWarning) as caught:
        shapes_pipeline.imagine("large large gren disc")
    assert "never saw the word 'gren'. Near ones: green" in str(caught[0].message)
    assert "1 of 1 prompts were cut short" in str(caught[1].message)


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        (" ", {}, "The prompt is empty"),
        (["red", ""], {}, "Prompt 2 is empty"),
        ([3], {}, "not text"),
        ("red", {"count": 0}, "count must be"),
        ("red", {"steps": 0}, "steps must be"),
        ("red", {"sampler": "eular"}, "Did you mean 'euler'"),
        ("red", {"guidance": float("nan")}, "guidance must be"),
    ],
)
def test_mistakes_are_named(shapes_pipeline, prompts, options, message):
    with pytest.raises(bibridge.BibridgeError, match=message):
        shapes_pipeline.imagine(prompts, **options)

"""Pictures of any size and scale, and the interval of each pixel."""

import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from toy_pictures import label_map, photo

import bibridge
from bibridge import BibridgeError, BibridgeWarning
from bibridge.core.noise import PlacedNoise
from bibridge.modalities.picture.codec import ToneCodec
from bibridge.modalities.picture.scale import Scale
from bibridge.modalities.picture.tones import Tones
from bibridge.tasks.pictures import tiles
from bibridge.tasks.pictures.intervals import Intervals

TINY = {"network.width": 8, "finish.share": 0, "train.batch_size": 4, "train.warmup_steps": 0}


def test_noise_follows_the_place_and_is_standard_normal():
    def drawn(corner, side, row=0):
        noise = PlacedNoise(0, torch.tensor([row]), torch.tensor([corner]))
        return torch.cat([noise.normal(torch.empty(1, 2, side, side)) for _ in range(2)], 1)[0]

    whole = drawn((0, 0), 96)
    assert torch.equal(whole[:, 16:48, 40:72], drawn((16, 40), 32))
    planes = torch.cat([whole, whole.roll(1, 1), whole.roll(1, 2), whole.mT, drawn((0, 0), 96, 1)]).flatten(1)
    assert (planes.cov() - torch.eye(20)).abs().max() < 0.06


def test_tiles_give_what_one_piece_gives(boxes, monkeypatch):
    source = label_map(3, (300, 203))
    (whole,) = boxes.translate(source, scale=1, steps=2)
    shapes, draw = [], tiles.Tiling._drawn
    monkeypatch.setattr(tiles, "_LARGEST_SIDE", 64)
    monkeypatch.setattr(
        tiles.Tiling, "_drawn", lambda self, batch: shapes.append(batch[0].shape) or draw(self, batch)
    )
    (tiled,) = boxes.translate(source, scale=1, steps=2)
    assert np.max(shapes) == 64 + 2 * 64 and np.abs(np.int16(tiled) - np.int16(whole)).max() <= 2


def scene(seed, side):
    """Sky above ground, with detail at the scale of a picture of 32 pixels."""
    detail = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(32, 32)), 0.7)
    pixels = (np.linspace(200, 60, 32)[:, None] + 50 * detail).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC)


def test_a_larger_picture_is_told_from_a_wider_view(tmp_path):
    scenes = [scene(seed, 32) for seed in range(12)]
    pipe = bibridge.train(source=scenes, target=scenes[::-1], out=tmp_path, steps=1, set=TINY)
    with pytest.warns(BibridgeWarning, match="128 x 128, .* 32 pixels .* drawn at the model's scale"):
        assert pipe.translate(scene(99, 128)) == pipe.translate(scene(99, 128), scale=0.25)
    mosaic = Image.fromarray(np.block([[np.asarray(each) for each in scenes[row::2]] for row in (0, 1)] * 3))
    with warnings.catch_warnings(action="error"):
        assert pipe.translate(mosaic) == pipe.translate(mosaic, scale=1)
    with pytest.raises(BibridgeError, match="An interval holds at the model's own scale"):
        pipe.estimate(scene(99, 128))


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_follow_the_sign_that_tells_the_errors_size_and_ignore_the_other(level):
    random = np.random.default_rng(0)
    deviations = np.exp(random.normal(size=(60_000, 1)))
    errors = deviations * random.laplace(size=(60_000, 2))
    told = np.c_[np.log(deviations) + 7, random.normal(size=60_000)]
    errors[:99] = np.nan
    misfits = np.c_[random.normal(size=60_000), 5 * np.log(deviations)]
    intervals = Intervals.fit(errors[:30_000], told[:30_000], misfits[:30_000])
    assert np.ravel(intervals.slopes) == pytest.approx([1, 0, 0, 0.2], abs=0.01)
    codec = ToneCodec(Tones(dtype="float32", low=[0, 0], high=[1, 1]), Scale(1, 1), (2, 1, 1))
    _, low, high = intervals.bounds(codec, np.c_[np.zeros_like(told), told, misfits], level)
    inside = ((low <= errors) & (errors <= high))[30_000:]
    assert inside.mean(0) == pytest.approx([level] * 2, abs=0.012)
    assert inside[deviations[30_000:, 0] > 2, 0].mean() == pytest.approx(level, abs=0.02)


def noisy_pair(seed):
    random = np.random.default_rng(seed)
    clean = 3000 + 4000 * ndimage.gaussian_filter(random.normal(size=(32, 32)), 2)
    return (clean + random.normal(0, 300, clean.shape)).astype(np.uint16), clean.astype(np.uint16)


@pytest.fixture(scope="module")
def denoiser(tmp_path_factory):
    pairs, out = list(map(noisy_pair, range(40))), tmp_path_factory.mktemp("denoiser")
    bibridge.train(pairs, out, steps=2, set=TINY | {"pictures.validation_share": 0.3}, device="cpu")
    return pairs, bibridge.Pipeline.from_pretrained(out, device="cpu")


def test_the_interval_covers_new_pairs_and_surrounds_the_picture_of_one_step(denoiser, tmp_path):
    pipe, (sources, truths) = denoiser[1], zip(*map(noisy_pair, range(100, 140)), strict=True)
    found = pipe.estimate(sources, level=0.8)
    inside = [(each.low <= true) & (true <= each.high) for each, true in zip(found, truths, strict=True)]
    assert np.mean(inside) == pytest.approx(0.8, abs=0.05)
    assert np.abs(found[0].mean - np.asarray(pipe.translate(sources[0], steps=1)[0])).max() <= 1

    Image.fromarray(sources[0]).save(source := tmp_path / "noisy.png")
    bibridge.translate_to_file(source, pipe, tmp_path / "clean.png", interval=0.8)
    low, high = (np.asarray(Image.open(tmp_path / f"clean-{end}.png")) for end in ("low", "high"))
    assert low.dtype == np.uint16 and np.array_equal((low <= truths[0]) & (truths[0] <= high), inside[0])
    (tmp_path / "clean.png").unlink()
    with pytest.raises(BibridgeError, match="clean-low.png already exists"):
        bibridge.translate_to_file(source, pipe, tmp_path / "clean.png", interval=0.8)


def test_the_report_says_when_a_blur_does_as_well(denoiser):
    pairs, pipe = denoiser
    report = bibridge.evaluate(pairs, model=pipe, split="validation", judge="dino=none")
    psnr = {each["name"]: each["scores"]["forward_expected_psnr"]["value"] for each in report["results"]}
    assert psnr["ridge"] > psnr["blur"] - 0.5 and psnr["blur"] > psnr["identity"] + 5 > psnr["mean"] + 5
    assert any(
        "From source to target, a blur of the source does as well" in each for each in report["warnings"]
    )
    assert "a blur" in report["conclusion"]["answers"][0]["answer"]
    assert report["results"][0]["scores"]["forward_coverage"]["value"] == pytest.approx(0.9, abs=0.01)


def test_an_interval_that_would_not_hold_is_refused(boxes, denoiser, tmp_path):
    with pytest.raises(BibridgeError, match="A class has no interval"):
        boxes.estimate(photo(1), reverse=True)
    with pytest.raises(BibridgeError, match="between 0.01 and 0.999, not 90"):
        boxes.estimate(label_map(1), level=90)
    pipe = bibridge.train(denoiser[0][:4], tmp_path, steps=1, set=TINY | {"pictures.validation_share": 0})
    with pytest.raises(BibridgeError, match="calibrated on validation pairs"):
        pipe.estimate(denoiser[0][0][0])

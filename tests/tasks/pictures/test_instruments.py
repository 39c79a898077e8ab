"""Pairs as microscopes, scanners and satellites give them."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import bibridge
from bibridge import BibridgeError, BibridgeWarning
from bibridge.config.recipe import NetworkSettings
from bibridge.core.observation import Observation
from bibridge.modalities.picture.codec import LabelCodec, ToneCodec
from bibridge.modalities.picture.files import read_picture
from bibridge.modalities.picture.labels import Labels
from bibridge.modalities.picture.scale import Scale
from bibridge.modalities.picture.tones import Tones
from bibridge.model.heads import Reading

TINY = {"network.width": 8, "finish.share": 0, "train.batch_size": 2}
GREY = {"photometric": "minisblack"}


def noise(seed, shape, low=0, high=1, dtype="f4"):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def write(folder, pair, options=(GREY, GREY), count=4):
    for side, name in enumerate("ab"):
        (folder / name).mkdir()
        for seed in range(count):
            tifffile.imwrite(folder / name / f"{seed}.tif", pair(seed)[side], **options[side])
    return {"source": folder / "a", "target": folder / "b"}


def trained(folder, sides, **flags):
    return bibridge.train(**sides, out=folder / "model", steps=1, set=TINY, device="cpu", **flags)


def translated(pipe, source, **options):
    bibridge.translate_to_file(
        source, pipe, out := source.parent.parent / "out.tif", overwrite=True, **options
    )
    return read_picture(out)


def test_a_hyperstack_keeps_its_axes_and_calibration_and_takes_the_targets_channels(tmp_path):
    def imagej(axes):
        return {
            "imagej": True,
            "resolution": (5, 5),
            "metadata": {"axes": axes, "unit": "um", "spacing": 2.0},
        }

    levels = np.array([1e-3, 40, 9e4], "f4")[:, None, None]
    sides = write(
        tmp_path,
        lambda seed: (
            noise(seed, (2, 3, 20, 18), 0, 900, "u2"),
            noise(seed, (2, 3, 3, 20, 18), 1, 2) * levels,
        ),
        (imagej("TZYX"), imagej("TZCYX")),
    )
    pipe = trained(tmp_path, sides)
    made = translated(pipe, tmp_path / "a" / "0.tif")
    assert (made.axes, made.dtype, made.values.shape) == ("TZCYX", np.float32, (2, 3, 20, 18, 3))
    assert (made.calibration.pixel_size[0], made.calibration.attributes["spacing"]) == (0.2, 2)
    assert np.median(made.values, (0, 1, 2, 3)) == pytest.approx(1.5 * levels.ravel(), rel=0.2)
    assert np.array_equal(pipe.translate(tmp_path / "a" / "0.tif")[0], made.array())
    assert pipe.translate([made.array()], reverse=True)[0].shape == (2, 3, 20, 18)

    tifffile.imwrite(
        finer := tmp_path / "a" / "x.tif",
        noise(0, (40, 40), 0, 900, "u2"),
        **imagej("YX") | {"resolution": (10, 10)},
    )
    with pytest.raises(BibridgeError, match=r"pixels of 0.1 .m, .* pixels of 0.2 .m.*--scale 0.5"):
        pipe.translate(finer)
    assert translated(pipe, finer, scale=0.5).size == (40, 40)
    with pytest.raises(BibridgeError, match="is 18 x 20 with 2 channels .* knows this side as 16-bit grey"):
        pipe.translate([noise(0, (20, 18, 2), 0, 900, "u2")])
    with pytest.raises(BibridgeError, match="Only translate takes a stack"):
        pipe.vary(tmp_path / "b" / "0.tif")


def test_pages_that_could_be_either_are_asked_about(tmp_path):
    sides = write(tmp_path, lambda seed: (noise(seed, (5, 16, 20)), noise(seed + 9, (5, 16, 20))))
    with pytest.raises(BibridgeError, match="0.tif has 5 pages, .*--pages channels or --pages slices"):
        trained(tmp_path, sides)
    assert bibridge.inspect(**sides, pages="slices")["source"] == "floating-point grey pictures"
    pipe = trained(tmp_path, sides, pages="channels")
    assert translated(pipe, tmp_path / "a" / "0.tif").axes == "CYX"
    assert [each.shape for each in pipe.translate(noise(0, (5, 16, 20)))] == [(5, 16, 20)]
    assert pipe.vary(tmp_path / "b" / "0.tif", count=1, mask=np.eye(16, 20))[0].shape == (5, 16, 20)


def test_pages_without_partners_are_channels(tmp_path, shared_data):
    stains = tifffile.imread(shared_data / "formats" / "pancreas_imc_5ch.tiff")
    report = bibridge.inspect(**write(tmp_path, lambda seed: (stains[1:] + seed, stains[0] + seed)))
    assert (report["source"], report["target"]) == tuple(
        f"floating-point {x} pictures" for x in ("4-channel", "grey")
    )


def test_a_fourth_band_is_data_unless_it_looks_like_transparency():
    bands = [noise(seed, (16, 16, 4), 0, 255, "u1") for seed in range(3)]
    cut_out = [np.dstack([each[..., :3], 255 * (each[..., 3] > 99).astype("u1")]) for each in bands]
    report = bibridge.inspect(
        source=list(map(Image.fromarray, bands)), target=list(map(Image.fromarray, cut_out))
    )
    assert (report["source"], report["target"]) == ("4-channel pictures", "colour pictures")


@pytest.mark.parametrize(("gap", "tags"), [(np.nan, []), (-9999, []), (-1, [(42113, "s", 0, "-1")])])
def test_gaps_are_not_learned_and_stay_gaps(tmp_path, gap, tags):
    def pair(seed):
        heights = 1e9 + noise(seed, (2, 16, 16), 0, 1, "f8")
        heights[0, :4, :4] = heights[1, 9:] = gap
        return heights

    pipe = trained(tmp_path, write(tmp_path, pair, [{"extratags": tags}] * 2))
    made = translated(pipe, tmp_path / "a" / "0.tif")
    known = made.values[~made.missing()] - 1e9
    assert made.missing()[:4, :4].all() and len(known) == 240
    assert abs(known.mean() - 0.5) < 0.2 and 0.001 < known.std() < 1
    with pytest.raises(BibridgeError, match=r"values from .* the model knows 1e\+09"):
        pipe.translate([noise(0, (16, 16), 0, 5, "f8")])


def test_a_gap_is_declared_in_whole_numbers_too_by_every_verb(tmp_path):
    sides = write(tmp_path, lambda seed: (noise(seed, (16, 16)), noise(seed, (16, 16), 0, 900, "u2")))
    pipe, gap = trained(tmp_path, sides), np.arange(256).reshape(16, 16) < 20
    tifffile.imwrite(source := tmp_path / "a" / "x.tif", np.where(gap, np.nan, noise(9, (16, 16))))
    assert np.array_equal(translated(pipe, source).missing()[..., 0], gap)
    assert translated(pipe, tmp_path / "a" / "0.tif").fill is None
    varied = pipe.vary(source, reverse=True, count=1)[0]
    edited = pipe.edit(source, to=tmp_path / "b" / "1.tif", reverse=True, frames=1).images[0]
    assert all(np.array_equal(np.isnan(np.asarray(each)), gap) for each in (varied, edited))


def test_the_commands_vary_and_edit_take_a_scale_and_keep_axes_and_pixel_size(cli, tmp_path):
    def imagej(resolution):
        return {"imagej": True, "resolution": (resolution,) * 2, "metadata": {"axes": "CYX", "unit": "um"}}

    trained(tmp_path, write(tmp_path, lambda seed: noise(seed, (2, 2, 16, 16)), [imagej(5)] * 2))
    tifffile.imwrite(finer := tmp_path / "finer.tif", noise(0, (2, 32, 32)), **imagej(10))
    shared = finer, "--model", tmp_path / "model", "--scale", 0.5
    assert cli("vary", *shared, "--count", 1, "--out", tmp_path / "varied.tif")[0] == 0
    outs = "--out", tmp_path / "strip.png", "--result", tmp_path / "edited.tif"
    assert cli("edit", *shared, "--to", finer, *outs)[0] == 0
    for made in (read_picture(tmp_path / name) for name in ("varied.tif", "edited.tif")):
        assert (made.axes, made.size, made.calibration.pixel_size[0]) == ("CYX", (32, 32), 0.1)


@pytest.mark.parametrize("is_labels", [False, True])
def test_missing_targets_and_padding_give_no_gradient(is_labels):
    if is_labels:
        content = Labels(dtype="uint8", classes=[0, 1])
        codec = LabelCodec(content, Scale(4, 4), (4, 4, 4), **LabelCodec.codes_for(content))
    else:
        content, moments = (
            Tones(dtype="float32", low=[0], high=[1]),
            {"mean": torch.zeros(1), "deviation": torch.ones(1)},
        )
        codec = ToneCodec(content, Scale(4, 4), (4, 4, 4), **moments)
    (stored := torch.ones(1, 4, 4, 1))[:, :2] = torch.nan
    target, output = codec.endpoint(stored), torch.zeros(2, 1, 4, 4, 4, requires_grad=True)
    seen = Observation(target + 1, target + 1, torch.full((1, 1, 1, 1), 0.1), torch.ones(1))
    assert is_labels or torch.equal(codec.without_missing(torch.ones_like(target), stored), target)
    head = codec.head(NetworkSettings())
    head.losses(Reading(*output, seen), target, stored).sum().backward()
    assert not output.grad[..., :2, :].any() and output.grad[0, 0, 0, 2:].all()
    assert (
        not target[:, codec.channels :].any()
        and not head.expected(Reading(*output, seen))[:, codec.channels :].any()
    )


def test_a_finer_target_keeps_its_place_on_earth(tmp_path):
    def geotags(metres):
        return {"extratags": [(33550, "d", 3, (metres, metres, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]}

    # The finer side has a row to spare, as when it was reduced by rounding down.
    sides = write(
        tmp_path, lambda seed: (noise(seed, (8, 10)), noise(seed, (25, 30))), (geotags(30), geotags(10))
    )
    tifffile.imwrite(sides["target"] / "3.tif", noise(0, (16, 20)))
    with pytest.warns(BibridgeWarning, match="10 x 8 and 20 x 16"):
        pipe = trained(tmp_path, sides)
    fine, coarse = (
        translated(pipe, tmp_path / "a" / "0.tif"),
        translated(pipe, tmp_path / "b" / "0.tif", reverse=True),
    )
    assert (fine.size, fine.calibration.pixel_size[0]) == ((30, 24), 10)
    assert (coarse.size, coarse.calibration.pixel_size[0]) == ((10, 8), pytest.approx(30))
    assert pipe.edit(tmp_path / "a" / "0.tif", to=tmp_path / "b" / "1.tif", reverse=True, frames=1).images[
        0
    ].size == (10, 8)


@pytest.mark.parametrize("factor", [2, 3])
def test_enlarging_keeps_each_pixels_mean_and_its_gaps(factor):
    content, pixels = Tones(dtype="float32", low=[0, 0], high=[1, 1]), noise(0, (7, 9, 2))
    pixels[3, 4] = np.nan
    assert np.allclose(
        content.reduced(content.enlarged(pixels, factor), factor), pixels, atol=1e-6, equal_nan=True
    )


def test_palettes_that_differ_between_files_are_read_by_colour():
    def labelled(seed):
        order = np.roll(np.arange(3), seed)
        picture = Image.fromarray(
            order[np.arange(16 * (seed + 1)) % 3].repeat(16).reshape(-1, 16).astype("u1")
        )
        picture.putpalette(
            np.array([(0, 0, 0), (200, 0, 0), (0, 200, 0)])[np.argsort(order)].ravel().tolist()
        )
        return picture

    maps = list(map(labelled, range(3)))
    assert bibridge.inspect(source=maps, target=maps)["source"] == "label maps of 3 classes"

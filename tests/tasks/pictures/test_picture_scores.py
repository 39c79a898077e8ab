import numpy as np
import pytest
import torch
from toy_pictures import SMALL, label_map, photo, write_pairs

import bibridge
from bibridge import BibridgeError, BibridgeWarning
from bibridge.core.observation import Observation
from bibridge.modalities.picture.scores import correlation, mean_iou, overlaps, psnr, ssim
from bibridge.older.pictures import SpectralHead, from_spectrum, to_spectrum


def test_the_scores_have_their_closed_forms():
    dark, light = np.full((2, 16, 16, 1), [[[[0.2]]], [[[0.3]]]])
    assert psnr(dark, light) == pytest.approx(20)
    assert ssim(dark, light) == pytest.approx((2 * 0.06 + 1e-4) / (0.13 + 1e-4))
    ramp = np.arange(256.0).reshape(16, 16, 1)
    gap = np.where(ramp < 40, np.nan, 0)
    assert psnr(dark, light + gap) == pytest.approx(20) and ssim(dark, light + gap) == pytest.approx(
        ssim(dark, light)
    )
    assert (correlation(5 - ramp, ramp + gap), correlation(dark, ramp)) == pytest.approx((-1, 0))
    stripes = 0.5 + 0.25 * (-1.0) ** np.arange(16)[:, None, None] * np.ones((16, 16, 1))
    assert ssim(stripes, 1 - stripes) == pytest.approx((9e-4 - 0.125) / (9e-4 + 0.125), abs=1e-4)
    assert mean_iou(overlaps(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1]), 3)) == pytest.approx(
        (1 / 2 + 2 / 3) / 2
    )


def test_the_network_is_shown_the_posterior_mean_of_gaussian_pictures():
    from scipy.fft import dctn

    random = torch.Generator().manual_seed(0)
    power = (4 / (1 + torch.arange(12.0)[:, None] + torch.arange(10.0)) ** 2).expand(3, -1, -1)
    true = from_spectrum(torch.randn(200, 3, 12, 10, generator=random) * power.sqrt())
    assert np.allclose(to_spectrum(true), dctn(true.numpy(), axes=(2, 3), norm="ortho"), atol=1e-4)
    noisy = true + 0.5 * torch.randn(true.shape, generator=random)
    seen = Observation(noisy, noisy, torch.full((1, 1, 1, 1), 4.0), torch.tensor(0.5).log())
    error = (SpectralHead(torch.eye(3), power).shown(seen) - true).square().mean()
    assert error.item() == pytest.approx((1 / (1 / power + 4)).mean().item(), rel=0.03)


def test_new_pairs_are_all_scored_and_the_model_beats_the_average(boxes, tmp_path):
    from tiny_judges import tiny_dino

    sides = {"source": [label_map(n) for n in range(100, 112)], "target": [photo(n) for n in range(100, 112)]}
    judge = {"judge": {"dino": tiny_dino(tmp_path / "dino")}, "dino_size": 28}
    report = bibridge.evaluate(model=boxes, out=tmp_path, **sides, **judge)
    model, mean, *_ = (
        {key: score["value"] for key, score in each["scores"].items()} for each in report["results"]
    )
    assert report["results"][0]["scores"]["forward_psnr"]["samples"] == 12
    for key in ("forward_psnr", "forward_ssim", "forward_diversity", "reverse_accuracy", "reverse_iou"):
        assert model[key] > mean[key]
    for key in ("forward_dino", "forward_frechet"):
        assert model[key] < mean[key]
    assert "Examples of source to target" in (tmp_path / "evaluation.html").read_text()


def test_the_folder_that_is_given_is_scored_and_not_those_of_training(boxes, tmp_path):
    write_pairs(tmp_path, 3)
    with pytest.raises(BibridgeError, match="of the pairs to score were trained on"):
        bibridge.evaluate(tmp_path, model=boxes)
    with pytest.warns(BibridgeWarning, match="not the pairs that the model was trained with"):
        report = bibridge.evaluate(tmp_path, model=boxes, judge="dino=none", steps=1, split="all")
    assert report["results"][0]["scores"]["forward_psnr"]["samples"] == 3


def test_compare_sets_the_bridge_beside_noise_and_regression(folders, tmp_path):
    report = bibridge.compare(out=tmp_path, steps=3, set=SMALL, judge="dino=none", **folders)
    results = {result["name"]: result for result in report["results"]}
    assert list(results) == ["bit", "noise-to-data", "regression", "mean", "blur", "ridge"]
    diversity = {name: result["scores"]["forward_diversity"]["value"] for name, result in results.items()}
    assert diversity["regression"] == 0 < min(diversity["bit"], diversity["noise-to-data"])
    assert "switched off" in results["bit"]["missing"]["forward_dino"]
    again = bibridge.evaluate(model=tmp_path / "bit", judge="dino=none", **folders)
    assert again["results"][0]["scores"]["forward_psnr"] == results["bit"]["scores"]["forward_psnr"]

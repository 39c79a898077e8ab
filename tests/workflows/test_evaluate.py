import csv
import json
import re
import shutil

import numpy as np
import pytest
from formats.recording import PATCHES
from PIL import Image
from toy_data import CAPTIONS, TEST_CAPTIONS, TINY, draw_shape, pixels

import bibridge
from bibridge.tasks.captions.scoring import references, round_trips, rows, translations

NO_JUDGES = ["--judge", "all=none"]
QUICK = {"dino_size": 28, "sources": 2, "variations": 2, "strength": 1, "path_steps": 4, "device": "cpu"}


def values(report, result=0):
    return {key: score["value"] for key, score in report["results"][result]["scores"].items()}


def test_every_metric_is_measured_and_shown(
    cli, shapes, shapes_model, judges, mean_colour_inception, tmp_path
):
    named = [word for role, name in judges.items() for word in ("--judge", f"{role}={name}")]
    flags = ["--split", "train", "--dino-size", 28, "--path-steps", 8, "--strength", 0.1, "--strength", 1]
    status, out, err = cli(
        *["evaluate", shapes, "--model", shapes_model, "--out", tmp_path, "--json", *named, *flags],
        *["--guidance", 0, "--guidance", 0.5],
    )
    report = json.loads(out)
    assert status == 0 and report == json.loads((tmp_path / "evaluation.json").read_text())
    assert {role: judge["model"] for role, judge in report["judges"].items() if role != "fid"} == judges
    plain, guided = report["results"]
    assert plain["scores"].keys() == {metric["key"] for metric in report["metrics"]}
    for score in plain["scores"].values():
        assert (
            score["samples"] == 14
            and score["interval"][0] - 1e-6 <= score["value"] <= score["interval"][1] + 1e-6
        )
    scores = values(report)
    assert scores["image_top1"] > 0.8 and scores["caption_exact"] > 0.8
    assert scores["text_fidelity@0"] == pytest.approx(1) == scores["image_similarity@0"]
    assert scores["image_fidelity@0"] > scores["image_fidelity@1"] and scores["image_similarity@1"] < 1
    assert guided["guidance"] == 0.5 and guided["scores"]["pixel_mse"]["difference"]["value"] != 0
    page = (tmp_path / "evaluation.html").read_text()
    assert "NOT HELD OUT" in err and "NOT HELD OUT" in page
    assert {source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}


def test_scores_are_those_of_what_imagine_draws(shapes, shapes_pipeline):
    report = bibridge.evaluate(shapes, model=shapes_pipeline, judge="all=none", seed=3)
    drawn = zip(shapes_pipeline.imagine(TEST_CAPTIONS, seed=3), TEST_CAPTIONS, strict=True)
    errors = [np.square(pixels(image) - pixels(draw_shape(caption))).mean() for image, caption in drawn]
    assert values(report)["pixel_mse"] == pytest.approx(np.mean(errors))
    assert (report["split"], report["warnings"], report["results"][0]["pixel_gallery"]) == ("test", [], 16)
    options = {"model": shapes_pipeline, "judge": "all=none", "seed": 3, "gallery": 5}
    other = bibridge.evaluate(shapes, reference="reconstructions", **options)
    assert values(other)["pixel_mse"] == values(report)["pixel_mse"]  # A codec of pixels loses nothing.
    assert other["results"][0]["pixel_gallery"] == 5


def test_reconstructions_hide_the_loss_of_a_codec(shapes, tmp_path):
    pipe = bibridge.train(shapes, tmp_path, steps=1, set=PATCHES | {"image.channels": 4})
    originals, reconstructions = (
        values(bibridge.evaluate(shapes, model=pipe, judge="all=none", steps=2, reference=reference))
        for reference in ("originals", "reconstructions")
    )
    assert reconstructions["pixel_mse"] < originals["pixel_mse"]


@pytest.mark.filterwarnings("ignore:NOT HELD OUT")
def test_scores_do_not_depend_on_how_rows_are_chunked(shapes, shapes_pipeline, judges, monkeypatch):
    options = QUICK | {
        "model": shapes_pipeline,
        "judge": judges | {"fid": None},
        "split": "all",
        "sources": 5,
    }
    whole = values(bibridge.evaluate(shapes, **options))
    for module in (rows, translations, round_trips):
        monkeypatch.setattr(module, "ROWS_PER_CHUNK", references.EXAMPLES - 3)
    assert values(bibridge.evaluate(shapes, **options)) == pytest.approx(whole, rel=1e-2, abs=1e-4)


def test_a_judge_that_cannot_be_loaded_is_reported(cli, shapes, shapes_model, tmp_path):
    status, out, err = cli(
        "evaluate", shapes, "--model", shapes_model, *NO_JUDGES, "--judge", f"clip={tmp_path}"
    )
    assert status == 0 and "could not be loaded" in err
    assert "CLIP T2I; CLIP match; CLIP I2T: not measured, since the clip judge could not be loaded" in out
    assert "FID: not measured, since the fid judge is switched off" in out and "  Caption exact" in out


def test_validation_rows_stand_in_for_test_rows_and_one_direction_is_enough(shapes, judges, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    (data / "metadata.csv").write_text((shapes / "metadata.csv").read_text().replace(",test", ",validation"))
    model = bibridge.train(data, tmp_path / "model", steps=1, set=TINY | {"network.directions": "forward"})
    report = bibridge.evaluate(data, model=model, judge=["all=none", f"dino={judges['dino']}"], **QUICK)
    assert report["split"] == "validation" and "no test rows" in report["notes"][0]
    result = report["results"][0]
    assert result["scores"]["dino_frechet"]["samples"] == 2
    for key in ("cider", "image_fidelity@1"):
        assert result["missing"][key].startswith("not applicable. This model never learned image to text")


def test_the_rows_that_training_held_out_are_found_again(cli, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    (data / "metadata.csv").write_text((shapes / "metadata.csv").read_text().replace(",test", ",train"))
    bibridge.train(data, tmp_path / "all", steps=1, set=TINY | {"data.validation_share": 0})
    status, _, err = cli("evaluate", data, "--model", tmp_path / "all", *NO_JUDGES)
    assert status == 2 and "has no test or validation rows" in err
    config = json.loads((tmp_path / "all" / "config.json").read_text())
    config["history"]["validation_share"] = 0.5
    (tmp_path / "all" / "config.json").write_text(json.dumps(config))
    report = bibridge.evaluate(data, model=tmp_path / "all", judge="all=none")
    assert report["split"] == "validation" and 0 < report["results"][0]["rows"] < len(CAPTIONS)


def test_exported_rows_score_perfectly_as_outside_samples(cli, shapes, mean_colour_inception, tmp_path):
    flags = ["--split", "all", "--image-size", 32, *NO_JUDGES]
    assert cli("evaluate", shapes, "--export", tmp_path / "rows", *flags)[0] == 0
    with (tmp_path / "rows" / "prompts.csv").open() as file:
        prompts = list(csv.DictReader(file))
    assert [row["prompt"] for row in prompts] == CAPTIONS
    prompts[0]["prompt"], prompts[1]["prompt"] = "", "<script>$x$</script>"
    with (tmp_path / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("name", "caption"), *(row.values() for row in prompts[:-1])])
    samples = ["--images", tmp_path / "rows" / "images", "--captions", tmp_path / "captions.csv"]
    _, out, _ = cli(
        "evaluate",
        shapes,
        *samples,
        *flags,
        "--judge",
        "fid=inception-v3-compat",
        "--out",
        tmp_path,
        "--json",
    )
    report = json.loads(out)
    expected = {"fid": 0, "image_top1": 1, "pixel_mse": 0, "caption_exact": 13 / 15, "blank_captions": 1 / 15}
    assert {key: values(report)[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert report["notes"] == ["Rows left out because no sample has their name: 1."]
    page = (tmp_path / "evaluation.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_outside_samples_that_fit_no_row_or_two_are_refused(shapes, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "0001.png")
    with pytest.raises(bibridge.BibridgeError, match="such as small-red-square"):
        bibridge.evaluate(shapes, images=tmp_path, judge="all=none")
    Image.new("RGB", (8, 8)).save(tmp_path / "0001.jpg")
    with pytest.raises(bibridge.BibridgeError, match="both stand for the row '0001'"):
        bibridge.evaluate(shapes, images=tmp_path, judge="all=none")


def test_only_an_earlier_report_is_replaced(cli, shapes, shapes_model, tmp_path):
    command = ["evaluate", shapes, "--model", shapes_model, "--out", tmp_path, *NO_JUDGES]
    assert cli(*command)[0] == cli(*command)[0] == 0
    (tmp_path / "evaluation.html").write_text("mine")
    status, _, err = cli(*command)
    assert status == 2 and "not from an earlier report" in err
    assert (tmp_path / "evaluation.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--judge", "clipp=x"], "Did you mean 'clip'?"),
        (["--judge", "clip"], "like clip=NAME"),
        (["--split", "tset"], "Did you mean 'test'?"),
        (["--samples", 0], "samples must be"),
        (["--variations", 1], "at least 2"),
        (["--strength", 2], "between 0 and 1"),
        (["--guidance", 0, "--guidance", -1], "guidance must be 0 or more"),
        (["--images", "."], "Leave out --model"),
        (["--image-size", 64], "its own size, 16 pixels"),
    ],
)
def test_mistakes_are_named(cli, shapes, shapes_model, flags, message):
    status, _, err = cli("evaluate", shapes, "--model", shapes_model, *NO_JUDGES, *flags)
    assert status == 2 and message in err

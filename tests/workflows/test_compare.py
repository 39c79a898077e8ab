import json

import pytest
from formats.recording import PATCHES
from toy_data import TINY

import bibridge

pytestmark = pytest.mark.filterwarnings("ignore:NOT HELD OUT")


def test_methods_are_trained_alike_scored_once_and_tested_against_bit(shapes, judges, tmp_path, capsys):
    def compare(**changes):
        options = {"steps": 2, "set": TINY, "split": "train", "judge": ["all=none", f"dino={judges['dino']}"]}
        options |= {"dino_size": 28, "strength": 0.5, "path_steps": 2, "sampling_steps": 2, "guidance": 0.5}
        return bibridge.compare(shapes, tmp_path, **options | changes), capsys.readouterr().err

    report, said = compare()
    results = {result["name"]: result for result in report["results"]}
    assert list(results) == ["bit", "noise-to-data", "flow", "noisy-flow", "regression"]
    kinds = [
        json.loads((tmp_path / name / "config.json").read_text())["model"]["transport"]["kind"]
        for name in results
    ]
    assert kinds == ["bridge", "noise-to-data", "flow", "conditional-flow", "regression"]
    assert said.count("Fitting the codecs") == 1 and {r["training_steps"] for r in results.values()} == {2}
    assert [result["guidance"] for result in results.values()] == [0.5, 0.5, 0, 0, 0]
    bit, flow = results["bit"]["scores"]["pixel_mse"], results["flow"]["scores"]["pixel_mse"]
    assert (
        flow["difference"]["value"] == pytest.approx(flow["value"] - bit["value"]) and "difference" not in bit
    )
    assert results["flow"]["scores"]["image_similarity@0.5"]["value"] == pytest.approx(1)
    assert results["regression"]["missing"]["image_fidelity@0.5"].startswith("not applicable")
    assert json.loads((tmp_path / "comparison.json").read_text()) == report
    assert "Round trips, panel 2" in (tmp_path / "comparison.html").read_text()

    two = ["bit", "flow"]
    again, said = compare(method=two)
    assert (
        again["results"] == [results[name] for name in two]
        and "Training" not in said
        and "Scoring" not in said
    )
    assert "Scoring bit" in compare(method="bit", sources=0)[1]
    assert "Scoring bit" in compare(method="bit", sources=0, steps=3)[1]
    (tmp_path / "shared" / "scores" / "bit.json").write_text("{")
    assert "Scoring bit" in compare(method="bit", sources=0, steps=3)[1]


def test_a_method_that_joins_later_has_as_many_networks_as_the_first(shapes, tmp_path):
    options = {"steps": 1, "train_only": True}
    bibridge.compare(shapes, tmp_path, method="bit", set=TINY | {"network.shared": True}, **options)
    bibridge.compare(shapes, tmp_path, method=["bit", "regression"], set=TINY, **options)
    assert json.loads((tmp_path / "regression" / "config.json").read_text())["model"]["network"]["shared"]


def test_repa_features_are_stored_only_for_a_method_that_needs_them(shapes, judges, tmp_path):
    settings = PATCHES | {"repa": {"model": judges["dino"], "image_size": 28, "share": 1}}

    def stores_after(out, *methods):
        assert bibridge.compare(shapes, out, steps=1, set=settings, method=methods, train_only=True) is None
        return sorted(path.name for path in (out / "shared").glob("store*"))

    assert stores_after(tmp_path / "later", "bit") == ["store"]
    assert stores_after(tmp_path / "later", "bit", "bit-repa") == ["store", "store-with-repa"]
    assert stores_after(tmp_path / "at-once", "bit", "bit-repa") == ["store-with-repa"]
    assert stores_after(tmp_path / "at-once", "bit") == ["store-with-repa"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "flwo"], "Did you mean 'flow'?"),
        (["--method", "bit-no-repa"], "no method 'bit-no-repa'"),
        (["--sampler", "heun"], "sampling.sampler"),
        (["--judge", "dinov2=x"], "Did you mean 'dino'?"),
    ],
)
def test_mistakes_are_found_before_training(cli, shapes, tmp_path, flags, message):
    status, _, err = cli("compare", shapes, "--out", tmp_path / "out", *flags)
    assert status == 2 and message in err and not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(cli, shapes, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    status, _, err = cli("compare", shapes, "--out", tmp_path)
    assert status == 2 and "is not a bibridge comparison" in err and len(list(tmp_path.iterdir())) == 1

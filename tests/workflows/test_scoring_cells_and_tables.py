import json
import re

import numpy as np
import pytest
from toy_cells import KEYS, branching_cells

import bibridge
from bibridge.config.presets import changed, load_recipe
from bibridge.tasks.cells.methods import cell_methods

pytestmark = pytest.mark.usefixtures("less_waiting")

SMALL = {"network.width": 32, "network.depth": 2, "train.batch_size": 64, "train.ema": 0.9}
SMALL |= {"sampling.path_steps": 4, "train.warmup_steps": 5, "train.learning_rate": 0.01}
CELLS = SMALL | {"cells.test_share": 0.3}
BRIDGES = ["bit-uniform-shared", "bit-uniform-separate", "bit-cosine-shared"]
BASELINES = ["noise-to-data", "flow", "regression"]
TRIVIAL = ["identity", "mean", "nearest-kin", "ot", "logistic"]


def by_name(report):
    return {result["name"]: result for result in report["results"]}


def values(report):
    return {
        name: {k: s["value"] for k, s in each["scores"].items()} for name, each in by_name(report).items()
    }


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    path = tmp_path_factory.mktemp("cells") / "toy.h5ad"
    branching_cells(clones=70).write_h5ad(path)
    return path


@pytest.fixture(scope="module")
def cell_model(cells):
    bibridge.train(cells, cells.parent / "model", steps=150, set=CELLS, rep="X_emb", **KEYS)
    return cells.parent / "model"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """`b` depends on `a` in a way that no line can follow."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("tables") / "pairs.npz"
    a = random.uniform(-2, 2, (500, 2))
    b = 100 * np.c_[np.abs(a), np.abs(a).sum(1)] + random.normal(size=(500, 3))
    np.savez(path, **{"a": a, "<b>$\\x$": b})
    return path


@pytest.fixture(scope="module")
def table_model(tables):
    bibridge.train(tables, tables.parent / "model", steps=200, set=SMALL, source="a", target="<b>$\\x$")
    return tables.parent / "model"


def test_a_cell_model_is_scored_on_all_test_clones_beside_trivial_baselines(cli, cells, cell_model, tmp_path):
    status, out, _ = cli("evaluate", cells, "--model", cell_model, "--out", tmp_path)
    report = json.loads((tmp_path / "evaluation.json").read_text())
    scores, results = values(report), by_name(report)
    assert status == 0 and "Scoring protocol: clean" in out
    assert out.startswith(
        "Does it predict what a progenitor becomes? On 21 held-out clones, the model is better"
    )
    assert "only 21 clones" in out and all(metric["meaning"] for metric in report["metrics"])
    counted = re.match(
        r"(\d+) distinct pairs of (\d+) early and (\d+) late cells in 21 clones", report["summary"]
    )
    distinct, early, late = map(int, counted.groups())
    # A toy clone has 1 or 2 early cells, and 3 to 7 late ones.
    assert 21 <= early <= 42 and 63 <= late <= distinct <= 2 * late < report["settings"]["pairs"]
    assert list(scores) == ["model", *TRIVIAL] and not report["warnings"]
    assert len({results[name]["mmd_bandwidth"] for name in ("model", "mean", "ot")}) == 1
    assert {results["model"]["scores"][key]["samples"] for key in ("forward_mmd", "fate_brier")} == {21}
    assert scores["identity"]["told_apart"] > 0.95 > 0.75 > scores["ot"]["told_apart"]
    assert scores["ot"]["copying"] == 1 > 0.7 > scores["model"]["copying"]
    assert scores["logistic"].keys() == {"fate_brier", "fate_calibration"}
    assert "barcodes tie early cells to late ones" in out
    assert scores["identity"]["cycle_mse_early"] == scores["identity"]["cycle_mse_late"] == 0
    assert scores["identity"]["forward_mse"] == scores["identity"]["reverse_mse"]
    assert scores["logistic"]["fate_brier"] < scores["mean"]["fate_brier"] / 3
    assert scores["ot"]["fate_brier"] < scores["mean"]["fate_brier"] / 2
    for name in ("model", "nearest-kin"):
        assert (
            scores[name]["fate_knn"] > 0.7 and scores[name]["fate_brier"] < scores["mean"]["fate_brier"] / 3
        )
    assert results["mean"]["scores"]["forward_mmd"]["difference"]["interval"][0] > 0
    assert "average_rank" not in scores["model"]
    assert (tmp_path / "evaluation.html").read_text().count("data:image/png") >= 4


@pytest.mark.filterwarnings("ignore::bibridge.BibridgeWarning")
def test_the_papers_protocol_is_named_and_warned_of(cells, tmp_path):
    settings = CELLS | {"cells.protocol": "paper", "cells.components": 4}
    report = bibridge.compare(
        cells, tmp_path, steps=2, set=settings, method="flow", protocol="paper", count=2
    )
    assert (report["settings"]["pairs"], report["settings"]["clones"]) == (512, 16)
    assert len({result["mmd_bandwidth"] for result in report["results"]}) == 4
    assert "first 16 clones" in report["warnings"][0] and "descendant's well" in report["warnings"][1]


def test_what_cannot_be_scored_is_not_applicable(tmp_path):
    adata = branching_cells(clones=30)
    del adata.obs["cell_type"]
    model = bibridge.train(
        adata, tmp_path, steps=1, set=CELLS | {"network.directions": "forward"}, rep="X_emb"
    )
    report = bibridge.evaluate(adata, model=model)
    missing = report["results"][0]["missing"]
    assert set(values(report)["model"]) == {
        "forward_mse",
        "forward_mmd",
        "clone_knn",
        "told_apart",
        "copying",
        "population_mmd",
    }
    assert "--label-key" in missing["fate_knn"] and "never learned" in missing["cycle_mse_early"]
    assert "need 10 clone families, and there are 9" in report["notes"][-1]
    adata = adata[adata.obs.clone != "c0"].copy()
    with pytest.raises(bibridge.BibridgeError, match="training cells cannot be told from the others"):
        bibridge.evaluate(adata, model=model)
    adata.obs["split"] = ["test" if clone in ("c1", "c2") else "train" for clone in adata.obs.clone]
    with pytest.warns(bibridge.BibridgeWarning, match="not the cells and the split"):
        other = bibridge.evaluate(adata, model=model, clone_key="clone")
    assert "not the cells and the split" in other["warnings"][0]


def test_cell_methods_are_ranked_apart_from_the_trivial_baselines(cells, tmp_path, capsys):
    options = {"steps": 2, "set": CELLS, "rep": "X_emb", "sampling_steps": 2, "count": 2, **KEYS}
    report = bibridge.compare(cells, tmp_path, **options)
    scores = values(report)
    assert list(scores) == ["bit", *BRIDGES, *BASELINES, *TRIVIAL] and report["baseline"] == "bit"
    assert sum(each.get("average_rank", 0) for each in scores.values()) == pytest.approx(sum(range(1, 8)))
    assert capsys.readouterr().err.count("Cell space") == 1

    again = bibridge.compare(cells, tmp_path, method=["regression", "flow"], **options)
    assert "Scoring" not in capsys.readouterr().err and again["baseline"] == "regression"
    assert values(again)["flow"]["forward_mmd"] == scores["flow"]["forward_mmd"]
    assert values(again)["flow"]["average_rank"] + values(again)["regression"][
        "average_rank"
    ] == pytest.approx(3)
    alone = bibridge.evaluate(cells, model=tmp_path / "bit", steps=2, count=2)
    assert values(alone)["model"].items() <= scores["bit"].items()


def test_the_papers_recipe_gives_its_six_methods():
    base = load_recipe("paper-larry")
    recipes = {method.name: changed(base, method.overrides) for method in cell_methods(base).offered}
    assert list(recipes) == BRIDGES + BASELINES and recipes[cell_methods(base).against] == base
    assert [recipes[name].transport.kind for name in BASELINES] == [
        "diffusion",
        "conditional-flow",
        "regression",
    ]
    assert [recipe.sampling.steps for recipe in recipes.values()] == [250] * 5 + [1]


def test_a_table_model_beats_ridge_where_the_relation_is_not_linear(tables, table_model, tmp_path):
    report = bibridge.evaluate(tables, model=table_model, out=tmp_path, count=16)
    scores = values(report)
    assert list(scores) == ["model", "ridge", "mean"] and report["settings"]["rows"] == 50
    assert scores["model"]["forward_r2"] > 0.8 and scores["ridge"]["forward_r2"] < 0.1
    assert scores["model"]["forward_foscttm"] < 0.1 and scores["model"]["reverse_mmd"] < 0.05
    assert by_name(report)["ridge"]["scores"]["forward_mse"]["difference"]["p_value"] < 0.01
    chance = [scores["mean"][f"reverse_{key}"] for key in ("pearson", "top1", "foscttm")]
    assert chance == pytest.approx([0, 1 / 50, 0.5])
    page = (tmp_path / "evaluation.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and page.count("data:image/png") == 8


def test_two_files_are_compared_and_can_be_scored_as_slots(cli, tables, tmp_path):
    with np.load(tables) as sides:
        for name, slot in zip("xy", sides, strict=True):
            np.save(tmp_path / name, sides[slot])
    files = ["--source", tmp_path / "x.npy", "--target", tmp_path / "y.npy"]
    quick = ["--count", 2, "--samples", 20, "--json"]
    small = [f"--set={key}={value}" for key, value in SMALL.items()]
    report = json.loads(cli("compare", *files, "--out", tmp_path / "out", "--steps", 2, *small, *quick)[1])
    assert (
        list(values(report)) == ["bit", *BASELINES, "ridge", "mean"]
        and "20 rows of x.npy" in report["summary"]
    )
    for data in (files, [tables, "--source", "a", "--target", "<b>$\\x$"]):
        alone = json.loads(cli("evaluate", *data, "--model", tmp_path / "out" / "bit", *quick)[1])
        assert values(alone)["model"] == values(report)["bit"]


def test_mistakes_are_named_before_any_training(
    cli, cells, cell_model, tables, table_model, shapes, tmp_path
):
    out, slots = ["--out", tmp_path / "out"], ["--source", "a", "--target", "a"]
    for command, message in [
        (["evaluate", "--model", cell_model], "Give DATA"),
        (["evaluate", "--model", table_model], "--source and --target"),
        (
            ["evaluate", cells, "--model", cell_model, "--samples", 1000],
            "--samples cannot be used with cells",
        ),
        (["evaluate", cells, "--model", cell_model, "--rep", "X_pca"], "reads X_emb"),
        (["evaluate", cells, "--model", cell_model, "--split", "all"], "no split 'all'"),
        (["evaluate", tables, "--model", table_model, "--protocol", "paper"], "cannot be used with tables"),
        (["compare", shapes, *out, "--count", 2], "--count cannot be used with images"),
        (["compare", cells, *out, "--text-column", "x"], "--text-column cannot be used with cells"),
        (["compare", cells, *out, "--rep", "X_emb", "--protocol", "papre"], "Did you mean 'paper'?"),
        (["compare", tables, *out, *slots, "--count", 0], "count must be"),
        (["compare", tables, *out, *slots, "--method", "noisy-flow"], "no method 'noisy-flow'"),
        (
            ["compare", tables, *out, *slots, "--set=tables.test_share=0", "--set=tables.validation_share=0"],
            "no test split",
        ),
    ]:
        status, _, err = cli(*command)
        assert status == 2 and message in err and not (tmp_path / "out").exists(), command


def test_a_comparison_of_tables_keeps_as_many_networks_as_it_began_with(tmp_path):
    source, target = np.random.default_rng(0).normal(size=(2, 50, 2))
    options = {"source": source, "target": target, "out": tmp_path, "steps": 1, "train_only": True}
    options["recipe"] = tmp_path.with_suffix(".toml")
    options["recipe"].write_text('base = "laptop"\nnetwork.kind = "mlp"')
    bibridge.compare(method="flow", set={"network.shared": True}, **options)
    bibridge.compare(method=["flow", "bit"], **options)
    assert len(bibridge.Pipeline.from_pretrained(tmp_path / "bit")._model.predictor.networks) == 1
    bibridge.compare(method="regression", set={"network.shared": False}, **options)
    bibridge.compare(method="regression", **options)
    assert len(bibridge.Pipeline.from_pretrained(tmp_path / "regression")._model.predictor.networks) == 2

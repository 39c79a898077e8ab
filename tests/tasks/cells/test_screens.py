"""One model of many conditions with shared controls, on responses that are known."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, pdist

import bibridge
from bibridge import BibridgeError
from bibridge.modalities.cell.conditions import read_features
from bibridge.tasks.cells.scoring.energy import difference_p_value, energy_terms

pytestmark = pytest.mark.usefixtures("no_loss_plots")

SMALL = {"network.width": 32, "network.depth": 2, "train.batch_size": 128, "train.ema": 0.9}
SMALL |= {"train.warmup_steps": 5, "train.learning_rate": 0.01, "train.cooldown": 0.5}
KEYS = {"condition_key": "drug", "within": "cell_type", "rep": "X_emb"}
DOSES = {
    "DMSO": (0, 0),
    "A low": (1, 0),
    "A mid": (2, 0),
    "A high": (3, 0),
    "B": (0, 1),
    "A+B": (1, 1),
    "inert": (0, 0),
}
FEATURES = pd.DataFrame(DOSES, ["A", "B"]).T.assign(inert=[0] * 6 + [1])


@pytest.fixture(scope="module")
def cells():
    """Drug A moves cells along the second axis and B along the third. The first tells three types apart."""
    drug, kind = np.repeat(list(DOSES), 180), np.tile([0, 1, 2], 60 * len(DOSES))
    places = np.c_[3.0 * kind, FEATURES.loc[drug, ["A", "B"]] * [1, 2]]
    places += np.random.default_rng(0).normal(0, 0.3, places.shape)
    obs = pd.DataFrame({"drug": drug, "cell_type": np.array(["T", "NK", "B"])[kind]})
    return anndata.AnnData(obs=obs.rename(index=str), obsm={"X_emb": places})


@pytest.fixture(scope="module")
def model(cells, tmp_path_factory, no_loss_plots):
    """It never sees the middle dose, the combination, or NK cells under B. Its features come from a file."""
    folder, obs = tmp_path_factory.mktemp("screen"), cells.obs
    seen = ~obs.drug.isin(["A mid", "A+B"]) & ~((obs.drug == "B") & (obs.cell_type == "NK"))
    FEATURES.to_csv(folder / "drugs.csv")
    bibridge.train(
        cells[seen], folder / "m", steps=200, condition_features=folder / "drugs.csv", set=SMALL, **KEYS
    )
    return folder / "m"


@pytest.fixture(scope="module")
def pipe(model):
    return bibridge.Pipeline.from_pretrained(model)


@pytest.mark.parametrize("drug", list(DOSES)[1:])
def test_each_type_responds_and_stays_itself_whether_or_not_that_was_seen(pipe, cells, drug):
    made, real = pipe.translate(cells, to=drug)[:, 0], cells.obsm["X_emb"][cells.obs.drug == drug]
    for kind in range(3):
        assert made[kind::3].mean(0) == pytest.approx(real[kind::3].mean(0), abs=0.5)
    back = pipe.translate(cells, to=drug, reverse=True)[:, 0]
    assert back.mean(0) == pytest.approx([3, 0, 0], abs=0.4)


def test_a_condition_is_asked_for_by_its_numbers(pipe, cells):
    expected = pipe.translate(cells, to="A mid")
    for numbers in ([2, 0, 0], {"B": 0, "inert": 0, "A": 2}, FEATURES.loc["A mid"]):
        assert np.array_equal(pipe.translate(cells, to=numbers), expected)
    assert pipe.trace(cells, to="B", steps=2)[1].cells[:, 2].mean() == pytest.approx(1, abs=0.3)
    assert (
        pipe.fates(cells, to="B", count=2).dropna().idxmax(axis=1) == cells.obs.cell_type[:180]
    ).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give --to one of the conditions: A high, A low, B, inert, A mid"),
        ({"to": "C"}, "no condition 'C'. It knows: A high"),
        ({"to": "DMSO"}, "is the control"),
        ({"to": [1, 2]}, "a number for each of A, B, inert"),
        ({"to": "B", "to_time": 3}, "no times"),
    ],
)
def test_a_wrong_condition_names_the_known_ones(pipe, cells, options, message):
    with pytest.raises(BibridgeError, match=message):
        pipe.translate(cells, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "water"}, "Give --control one of.*DMSO"),
        ({"time_key": "drug"}, "time_key cannot be used"),
        ({"condition_features": FEATURES.drop("B")}, "no row for B"),
        ({"condition_features": FEATURES[["A"]]}, "same numbers for A low and A.B"),
        ({"condition_features": FEATURES.replace(3, np.nan)}, "lacks a number for A high"),
        ({"condition_features": FEATURES.assign(kind="drug")}, "a row of numbers"),
    ],
)
def test_a_screen_that_cannot_be_learned_is_explained(cells, options, message):
    with pytest.raises(BibridgeError, match=message):
        bibridge.inspect(cells, **KEYS | options)


def test_features_are_read_in_any_usual_form(tmp_path):
    FEATURES.to_csv(tmp_path / "drugs.tsv", sep="\t")
    for form in (tmp_path / "drugs.tsv", FEATURES.reset_index(), FEATURES.to_dict("index")):
        pd.testing.assert_frame_equal(read_features(form), read_features(FEATURES))


def test_without_features_only_known_conditions_are_given(cli, cells, tmp_path):
    cells[cells.obs.drug != "B"].write_h5ad(path := tmp_path / "in.h5ad")
    flags = ["--condition-key", "drug", "--control", "DMSO", "--rep", "X_emb", "--steps", 2]
    assert cli("train", path, "--out", tmp_path / "m", *flags)[0] == 0
    command = ["translate", path, "--model", tmp_path / "m", "--out", tmp_path / "out.h5ad", "--to"]
    assert "It knows: A high, A low, A mid, A+B, inert" in " ".join(cli(*command, "B")[2].split())
    assert cli(*command, "A low")[0] == 0
    obs = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert (len(obs), set(obs.drug), set(obs.source_drug)) == (180, {"A low"}, {"DMSO"})


def test_the_report_finds_the_effects_and_scores_what_was_never_seen_whole(pipe, cells, tmp_path):
    report = bibridge.evaluate(cells, model=pipe, out=tmp_path)
    rows = {row["name"]: row for row in report["conditions"]}
    assert [name for name, row in rows.items() if not row["has_effect"]] == ["inert"]
    assert "No effect can be detected for inert" in (tmp_path / "evaluation.html").read_text()
    assert rows["A mid"]["scored_cells"] == 180 > 30 > rows["A low"]["scored_cells"]
    distances = {name: score["value"] for name, score in rows["A+B"]["energy_distance"].items()}
    assert list(distances) == ["model", "identity", "mean shift", "second half"]
    assert abs(distances["second half"]) < 0.05 and distances["model"] < distances["mean shift"] / 3
    largest = rows["B"]["largest_changes"][0]
    assert (largest["name"], largest["real"]) == ("X_emb_2", pytest.approx(2, abs=0.15))


def test_the_energy_distance_and_its_test_are_right():
    random = np.random.default_rng(0)
    one, other = random.normal(size=(30, 4)), random.normal(1, 1, (20, 4))
    expected = 2 * cdist(one, other).mean() - pdist(one).mean() - pdist(other).mean()
    assert energy_terms(one, other).mean() == pytest.approx(expected)
    assert difference_p_value([(one, other)], random) < 1e-4
    nulls = [
        [(random.normal(m, 1, (8 + m, 4)), random.normal(m, 1, (20, 4))) for m in (0, 9)] for _ in range(100)
    ]
    assert stats.kstest([difference_p_value(strata, random) for strata in nulls], "uniform").pvalue > 0.01

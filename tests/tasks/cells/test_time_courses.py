"""A model of unevenly spaced days, on two clusters that move at a known speed."""

import anndata
import numpy as np
import pandas as pd
import pytest

import bibridge

pytestmark = pytest.mark.usefixtures("no_loss_plots")

SMALL = {"network.width": 32, "network.depth": 2, "train.batch_size": 128, "train.ema": 0.9}
SMALL |= {"train.warmup_steps": 5, "train.learning_rate": 0.01, "train.cooldown": 0.5}
DAYS, PLACES, SPREAD = [0, 1, 5], [0, 4, 8], 0.5


def cells_of(days, count=200):
    day, side = np.repeat(days, count), np.tile([-1, 1], count * len(days) // 2)
    places = np.c_[np.interp(day, DAYS, PLACES), 3 * side]
    places += np.random.default_rng(0).normal(0, SPREAD, places.shape)
    obs = pd.DataFrame({"day": [f"D{n}" for n in day], "cell_type": np.where(side > 0, "upper", "lower")})
    return anndata.AnnData(obs=obs.rename(index=str), obsm={"X_emb": places})


@pytest.fixture(scope="module")
def cells():
    return cells_of(DAYS)


@pytest.fixture(scope="module")
def model(cells, tmp_path_factory, no_loss_plots):
    folder = tmp_path_factory.mktemp("course")
    bibridge.train(cells, folder, steps=400, rep="X_emb", set=SMALL)
    return folder


@pytest.fixture(scope="module")
def pipe(model):
    return bibridge.Pipeline.from_pretrained(model)


def assert_of_day(made, day):
    """Each cell has kept to its own cluster, which is where it should be and as wide."""
    own = np.sign(made[:, 1]) == np.resize([-1, 1], len(made))
    assert own.mean() > 0.85
    assert made[:, 0].mean() == pytest.approx(np.interp(day, DAYS, PLACES), abs=0.35)
    assert made[:, 0].std() == pytest.approx(SPREAD, rel=0.4)


@pytest.mark.parametrize(("start", "end"), [(0, 1), (0, 5), (1, 2), (0, 4), (5, 0), (5, 0.5), (3, 5), (3, 0)])
def test_cells_reach_any_time_from_any_other(pipe, start, end):
    assert_of_day(pipe.translate(cells_of([start]), from_time=start, to_time=end)[:, 0], end)


def test_a_trace_is_evenly_spaced_in_days(pipe, cells):
    states = pipe.trace(cells, steps=10)
    assert [state.time for state in states] == pytest.approx(np.linspace(0, 5, 11))
    assert states[0].cells == pytest.approx(cells.obsm["X_emb"][:200], abs=1e-4)
    for state in states:
        assert_of_day(state.cells, state.time)
    assert [state.time for state in pipe.trace(cells, reverse=True, to_time=1, steps=2)] == [5, 3, 1]


def test_times_may_be_spelled_in_other_units(pipe, cells):
    assert np.array_equal(pipe.translate(cells, to_time="48h"), pipe.translate(cells, to_time=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to_time": 6}, "6 lies outside them"),
        ({"to_time": "late"}, "cannot place late"),
        ({"from_time": 1, "to_time": "day 1"}, "two different times"),
        ({"from_time": 0, "to_time": 1, "reverse": True}, "Leave out --reverse"),
        ({"from_time": 2}, "No cell has the time 2"),
        ({"counts": True}, "no genes to count"),
    ],
)
def test_a_trajectory_that_cannot_be_made_is_explained(pipe, cells, options, message):
    with pytest.raises(bibridge.BibridgeError, match=message):
        pipe.translate(cells, **options)


def test_descendants_carry_their_source_time_and_type(cli, model, cells, tmp_path):
    cells.write_h5ad(tmp_path / "in.h5ad")
    flags = ["--model", model, "--out", tmp_path / "out.h5ad", "--count", 2, "--from-time", 1, "--to-time", 3]
    assert cli("translate", tmp_path / "in.h5ad", *flags)[0] == 0
    obs = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert list(obs.source_cell) == list(cells.obs_names[200:400].repeat(2))
    assert (set(obs.source_day), set(obs.day)) == ({"D1"}, {"3"})
    assert (obs.cell_type.astype(str) == obs.source_cell_type.astype(str)).mean() > 0.9


@pytest.mark.parametrize(("day", "reverse"), [(5, False), (0, True)])
def test_variations_go_further_with_strength_and_stay_cells_of_their_day(pipe, day, reverse):
    cells, moved = cells_of([day]), []
    for strength in (0, 0.25, 0.5, 1):
        (varied,) = pipe.vary(cells, strength=strength, count=1, reverse=reverse)
        assert_of_day(varied, day)
        moved.append(np.abs(varied - cells.obsm["X_emb"]).mean())
    assert moved[0] < 1e-5 and moved == sorted(moved) and moved[-1] > SPREAD / 2


def test_an_inner_time_is_left_out_and_scored_beside_straight_lines(pipe, cells, tmp_path):
    report = bibridge.evaluate(cells_of([0, 1, 3, 5]), model=pipe, leave_out=3, out=tmp_path)
    scores = {each["name"]: each["scores"]["energy_distance"]["value"] for each in report["results"]}
    assert max(scores["model"], scores["straight lines"]) < 0.1 < 1 < scores["identity"]
    short = bibridge.train(cells, tmp_path / "m", steps=2, rep="X_emb", set=SMALL)
    # Day 1 is halfway, so a model that never saw it must miss it.
    report = bibridge.evaluate(cells, model=short, leave_out=1)
    assert (
        report["settings"]["times"] == ["D0", "D5"]
        and report["results"][1]["scores"]["energy_distance"]["value"] > 1
    )
    with pytest.raises(bibridge.BibridgeError, match="between D0 and D5"):
        bibridge.evaluate(cells, model=pipe, leave_out=5)


def test_between_two_times_a_lineage_gains_no_noise_in_what_only_another_does(tmp_path):
    cells = cells_of([0, 5])
    moves = (cells.obs.cell_type == "upper") & (cells.obs.day == "D5")
    cells.obsm["X_emb"] = np.c_[cells.obsm["X_emb"], 8.0 * moves]
    pipe = bibridge.train(cells, tmp_path, steps=200, rep="X_emb", set=SMALL)
    middle = pipe.translate(cells[cells.obs.cell_type == "lower"], to_time=2.5)[:, 0, 2]
    assert np.median(np.abs(middle)) < 0.3


def test_a_list_picks_the_times(cells):
    assert bibridge.inspect(cells, rep="X_emb")["times"] == "day D0 to D1 to D5"
    assert bibridge.inspect(cells, rep="X_emb", times=[5, 0])["times"] == "day 0 to 5"
    with pytest.raises(bibridge.BibridgeError, match="No cell has the time 2"):
        bibridge.inspect(cells, rep="X_emb", times=[0, 2, 5])

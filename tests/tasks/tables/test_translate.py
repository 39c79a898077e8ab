import numpy as np
import pandas as pd
import pytest

import bibridge

pytestmark = pytest.mark.usefixtures("no_loss_plots")

ROWS = 1500


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The far column is 1e6 + 1000 x, and the split one is x + 3 or x - 3 by chance."""
    folder, chance = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    x, ids = chance.normal(size=ROWS), pd.Index([f"row{number}" for number in range(ROWS)], name="id")
    pd.DataFrame({"x": x / 1000}, ids).to_csv(folder / "source.csv")
    target = {
        "far": 1e6 + 1000 * (x + 0.1 * chance.normal(size=ROWS)),
        "split up": x + chance.choice([-3, 3], ROWS),
    }
    pd.DataFrame(target, ids).reset_index().to_parquet(folder / "target.parquet")
    return folder


@pytest.fixture(scope="module")
def model(tables):
    settings = {"train": {"ema": 0.98, "learning_rate": 3e-3, "validate_every": 400}, "network.width": 64}
    bibridge.train(
        source=tables / "source.csv",
        target=tables / "target.parquet",
        out=tables / "m",
        steps=1200,
        set=settings,
    )
    return tables / "m"


def test_variations_go_further_with_strength_and_stay_on_a_branch(cli, model, tables):
    pipe, rows = bibridge.Pipeline.from_pretrained(model), pd.read_parquet(tables / "target.parquet")[:200]
    own, moved = rows[["far", "split up"]].to_numpy(), []
    for strength in (0.2, 0.4, 0.6, 1):
        varied = np.array(pipe.vary(rows, strength=strength, count=2))
        assert varied.shape == (2, 200, 2)
        offsets = np.abs(varied[..., 1] - (varied[..., 0] - 1e6) / 1000)
        assert (np.abs(offsets - 3) < 0.6).mean() > 0.9
        moved.append((np.abs(varied - own) / own.std(0)).mean())
    assert moved == sorted(moved) and moved[-1] > 5 * moved[0]
    status, _, said = cli("vary", tables / "source.csv", "--model", model)
    assert status == 2 and "Pipeline.vary" in said


def test_samples_have_the_users_units_and_both_branches(model):
    pipe = bibridge.Pipeline.from_pretrained(model)
    samples = pipe.translate(np.array([[0.001], [-0.0005]]), count=400)
    assert (samples.shape, pipe.columns()) == ((2, 400, 2), ["far", "split up"])
    assert samples[..., 0].mean(1) == pytest.approx([1e6 + 1000, 1e6 - 500], abs=60)
    assert samples[..., 0].std(1) == pytest.approx([100, 100], rel=0.35)
    branches = samples[0, :, 1] - 1
    assert np.mean(branches > 0) == pytest.approx(0.5, abs=0.1)
    assert np.median(np.abs(np.abs(branches) - 3)) < 0.3


def test_the_command_keeps_ids_and_names_in_reverse(cli, model, tables, tmp_path):
    status, *_ = cli(
        "translate", tables / "target.parquet", "--model", model, "--reverse", "--out", tmp_path / "x.csv"
    )
    back, source = (
        pd.read_csv(tmp_path / "x.csv", index_col="id"),
        pd.read_csv(tables / "source.csv", index_col="id"),
    )
    assert (status, list(back.index)) == (0, list(source.index))
    assert np.abs(back.x - source.x).mean() < 2e-4


def test_two_slots_of_one_file_train_and_translate(cli, tmp_path):
    np.savez(tmp_path / "both.npz", rna=np.random.default_rng(0).normal(size=(40, 3)), atac=np.eye(40)[:, :5])
    cli(
        "train",
        tmp_path / "both.npz",
        "--source",
        "rna",
        "--target",
        "atac",
        "--out",
        tmp_path / "m",
        "--steps",
        2,
    )
    cli(
        "translate",
        tmp_path / "both.npz",
        "--model",
        tmp_path / "m",
        "--out",
        tmp_path / "y.npy",
        "--count",
        2,
    )
    assert np.load(tmp_path / "y.npy").shape == (40, 2, 5)


def test_a_recipe_file_builds_on_the_preset_for_tables(tmp_path):
    (tmp_path / "mine.toml").write_text("[network]\ndepth = 1\n")
    source, target = np.random.default_rng(0).normal(size=(2, 30, 2))
    pipe = bibridge.train(
        source=source, target=target, out=tmp_path / "m", recipe=tmp_path / "mine.toml", steps=1
    )
    assert (pipe._model.config.network.kind, pipe._model.config.network.depth) == ("mlp", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--out", "m"], "Give DATA, or two tables"),
        (["train", "x.h5ad", "--source", "a", "--time-key", "day", "--out", "m"], "one or the other"),
        (["translate", "x.csv", "--model", "MODEL", "--out", "y.xlsx"], ".parquet"),
        (["translate", "x.csv", "--model", "MODEL", "--out", "y.csv", "--layer", "raw"], "--layer cannot be"),
    ],
)
def test_mistakes_are_named(cli, model, arguments, message):
    status, _, errors = cli(*(model if word == "MODEL" else word for word in arguments))
    assert status == 2
    assert message in errors

"""Large results are streamed, and what is past a limit is refused at once."""

import tracemalloc
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import bibridge
from bibridge.runtime.limits import Limit

READERS = {
    ".npy": np.load,
    ".npz": lambda path: np.load(path)["values"],
    ".csv": lambda path: pd.read_csv(path, float_precision="round_trip").iloc[:, 2:],
    ".parquet": lambda path: pd.read_parquet(path).iloc[:, 2:],
    ".h5ad": lambda path: anndata.read_h5ad(path).X,
}


@pytest.fixture(scope="module")
def wide_pipeline(tmp_path_factory, no_loss_plots):
    """From 2 columns to 400."""
    source, target = (np.random.default_rng(0).normal(size=(30, width)) for width in (2, 400))
    out, settings = tmp_path_factory.mktemp("wide"), {"network.width": 32, "tables.components": 4}
    return bibridge.train(source=source, target=target, out=out, steps=1, set=settings, device="cpu")


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("bibridge.modalities.table.samples._VALUES_IN_A_PIECE", 4000)
    monkeypatch.setattr("bibridge.modalities.table.writing._VALUES_IN_A_ROW_GROUP", 10_000)


@pytest.mark.parametrize("suffix", READERS)
def test_a_streamed_file_holds_what_translate_returns(wide_pipeline, request, monkeypatch, suffix):
    rows = pd.DataFrame(np.eye(3)[:, :2], [*"abc"])
    expected = wide_pipeline.translate(rows, count=23, steps=2)
    request.getfixturevalue("small_pieces")
    monkeypatch.setattr("bibridge.sampling.sampling.rows_per_batch", lambda *_: 16)
    bibridge.translate_to_file(rows, wide_pipeline, out := f"out{suffix}", count=23, steps=2)
    np.testing.assert_allclose(np.reshape(READERS[suffix](out), expected.shape), expected, atol=1e-4)
    if suffix == ".parquet":
        labels = pd.read_parquet(out)[["id", "sample"]].to_numpy().tolist()
        assert labels == [[name, number] for name in "abc" for number in range(23)]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5ad"])
def test_a_large_result_is_never_in_memory(wide_pipeline, suffix):
    tracemalloc.start()
    try:
        bibridge.translate_to_file(np.eye(2), wide_pipeline, out := Path(f"out{suffix}"), count=3000, steps=1)
        assert tracemalloc.get_traced_memory()[1] < out.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_a_result_that_cannot_fit_is_refused_before_sampling(wide_pipeline, monkeypatch):
    monkeypatch.setattr("bibridge.sampling.sampling.Sampling.cross", None)
    rows = np.zeros((3000, 2))
    with pytest.raises(bibridge.BibridgeError, match="3,000 rows x count 5,000 x 400 .*translate_to_file"):
        wide_pipeline.translate(rows, count=5000)
    with pytest.raises(bibridge.BibridgeError, match="written to a file. Lower --count"):
        bibridge.translate_to_file(rows, wide_pipeline, "out.parquet", count=100_000)
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 10**9}))
    with pytest.raises(bibridge.BibridgeError, match="no room for out.npy: it takes at least 48.0 GB"):
        bibridge.translate_to_file(rows, wide_pipeline, "out.npy", count=5000)
    assert not list(Path().iterdir())


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    rows = [line.split(" | ")[:2] for line in page.splitlines() if line[:2] == "| " and line[2].isdigit()]
    assert rows == [[f"| {limit.most:,}", limit.of] for limit in Limit]


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("imagine cat --count 1000000000", Limit.COUNT),
        ("imagine cat --count 3000 --out sheet.png", Limit.SHEET),
        ("edit a.png --to cat --frames 5000", Limit.FRAMES),
        ("translate A --model ROWS --out o.csv --count 1000000000", Limit.COUNT),
        ("translate A --model ROWS --out o.csv --steps 1000000000", Limit.SAMPLING_STEPS),
        ("evaluate --source A --target B --model ROWS --count 1000000000", Limit.COUNT),
        ("train --source A --target B --out m --steps 10000000000", Limit.TRAINING_STEPS),
        ("train --source A --target B --out m --minutes 1e9", Limit.TRAINING_MINUTES),
        ("train --source A --target B --out m --set train.batch_size=1000000000", Limit.BATCH),
        ("train --source A --target B --out m --set network.depth=100000", Limit.NETWORK_DEPTH),
        ("train --source A --target B --out m --set tables.components=1000000000", Limit.SETTING),
        ("train emoji --out m --set image.size=100000", Limit.IMAGE_SIZE),
    ],
)
def test_what_is_past_a_limit_is_refused_by_name(refused, rows_model, two_tables, command, limit):
    named = {"ROWS": rows_model, "A": two_tables["source"], "B": two_tables["target"]}
    said = refused(*(named.get(word, word) for word in command.split()))
    assert f"the limit is {limit.most:,} {limit.of}" in said
    assert not list(Path().iterdir())

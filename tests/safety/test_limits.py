"""Large results are streamed, and what is past a limit is refused at once."""

import tracemalloc
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from toy_cells import branching_cells
from toy_pictures import label_map, photo, write_pairs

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


@pytest.fixture(scope="module")
def pair_pipeline(tmp_path_factory, no_loss_plots):
    folders = write_pairs(tmp_path_factory.mktemp("pairs"), 4)
    return bibridge.train(**folders, out=tmp_path_factory.mktemp("model"), steps=1, device="cpu")


@pytest.fixture
def little_memory(monkeypatch):
    """A million numbers, and no sampling."""
    monkeypatch.setattr(Limit.VALUES_IN_MEMORY, "most", 10**6)
    monkeypatch.setattr("bibridge.model.predictor.NetworkPredictor.forward", None)
    monkeypatch.setattr("bibridge.catalogue.verbs.warn_of_novel_pictures", lambda *_: None)


PHOTO, MASK = photo(0, (256, 256)), Image.new("L", (256, 256), 255)
TOO_LARGE = {
    "imagine": lambda captions, _: captions.imagine(["fox"] * 10, count=10),
    "vary": lambda captions, _: captions.vary(PHOTO, count=100),
    "masked vary": lambda captions, _: captions.vary(PHOTO, mask=MASK, count=6),
    "masked edit": lambda captions, _: captions.edit(PHOTO, to="fox", mask=MASK, frames=6),
    "trace": lambda captions, _: captions.trace("fox", steps=100),
    "pairs: translate": lambda _, pairs: pairs.translate([photo(0), PHOTO], count=6, reverse=True),
    "pairs: vary": lambda _, pairs: pairs.vary(PHOTO, count=6),
    "pairs: edit": lambda _, pairs: pairs.edit(PHOTO, to=label_map(0, PHOTO.size), frames=6),
    "pairs: trace": lambda _, pairs: pairs.trace(PHOTO, steps=6, reverse=True),
}


@pytest.mark.parametrize("verb", TOO_LARGE)
def test_every_verb_refuses_pictures_that_cannot_be_held(pair_pipeline, little_memory, verb):
    captions = None if verb.startswith("pairs") else bibridge.Pipeline.from_pretrained("emoji", device="cpu")
    with pytest.raises(bibridge.BibridgeError, match="limit is 1,000,000 numbers in a result that is held"):
        TOO_LARGE[verb](captions, pair_pipeline)


def test_a_trace_of_cells_counts_the_genes_of_every_state(no_loss_plots, request):
    cells = branching_cells(clones=30)
    pipeline = bibridge.train(cells, "model", steps=1, device="cpu")
    request.getfixturevalue("little_memory")
    with pytest.raises(bibridge.BibridgeError, match="cells x count 1 x 1,001 x .* held in memory"):
        pipeline.trace(cells, steps=1000)


def test_pictures_that_go_to_a_folder_need_not_fit_in_memory(cli, refused, monkeypatch):
    monkeypatch.setattr(Limit.VALUES_IN_MEMORY, "most", 64 * 64 * 3)
    assert "held in memory" in refused("imagine", "fox", "--count", 2, "--out", "sheet.png")
    assert cli("imagine", "fox", "--count", 2, "--out", "each")[0] == 0


def test_a_translation_never_replaces_a_picture_of_its_folder(pair_pipeline):
    Path("data/maps/maps").mkdir(parents=True)
    for name in ("a.png", "maps/a.png"):
        label_map(0).save(Path("data/maps", name))
    with pytest.raises(bibridge.BibridgeError, match="is the input"):
        bibridge.translate_to_file("data/maps", pair_pipeline, "data", overwrite=True)

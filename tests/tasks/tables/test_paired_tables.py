import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bibridge.config.recipe import default_recipe, recipe_type
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.reading import open_numbers, pick
from bibridge.modalities.table.settings import TableSettings
from bibridge.model.codec_files import load_codecs, save_codecs
from bibridge.runtime.errors import BibridgeError, BibridgeWarning
from bibridge.tasks.tables.table_data import prepare_tables


def prepare(data, **settings):
    return prepare_tables(data, recipe_type()(tables=settings))


def fit(values, **settings):
    return TableCodec.fit(pick(*open_numbers(values), None, "--source"), TableSettings(**settings))


@pytest.fixture
def frames():
    rng, ids = np.random.default_rng(0), [f"s{n}" for n in range(50)]
    source = pd.DataFrame(rng.normal(size=(50, 2)), ids, ["a", "b"])
    return source, pd.DataFrame(rng.poisson(4, (50, 3)), ids, ["p", "q", "r"])


@given(
    seed=st.integers(0, 99), offset=st.floats(-1e12, 1e12), spread=st.floats(1, 1e6), tiny=st.floats(1e-12, 1)
)
def test_values_come_back_whatever_their_scale(seed, offset, spread, tiny):
    noise = np.random.default_rng(seed).normal(size=(3, 30))
    values = np.c_[
        offset + spread * noise[0], tiny * noise[1], np.full(30, 0.1), np.exp(3 * noise[2]).round()
    ]
    codec = fit(values)
    endpoints = codec.encode(values)
    assert np.allclose(endpoints.var(0, correction=0), [1, 1, 0, 1], atol=1e-3)
    assert (np.abs(codec.decode(endpoints) - values) <= [1e-3 * spread, 1e-5 * tiny, 0, 0.1]).all()


def test_sides_share_one_shape_and_counts_stay_counts(frames):
    data = prepare(frames)
    source, target = data.codecs
    assert (source.shape, target.shape, source.width, target.width) == ((3,), (3,), 2, 3)
    assert not data.x0[:, 2].any()
    wild = target.decode(torch.tensor([[[-1e4] * 3, [1e4] * 3]]))
    assert wild.shape == (1, 2, 3) and wild.min() == 0 and np.isfinite(wild).all()
    assert target.logged.all() and not source.logged.any()


def test_columns_are_matched_by_name(frames):
    source = frames[0]
    codec = prepare(frames).source_codec
    expected = codec.store(source.to_numpy())
    assert np.array_equal(codec.store(source.assign(other=np.nan)[["other", "b", "a"]]), expected)
    assert np.array_equal(codec.store(source.iloc[3].tolist()), expected[3:4])
    with pytest.raises(BibridgeError, match="lacks 1 of the model's 2 columns: b"):
        codec.store(source.rename(columns={"b": "c"}))
    with pytest.raises(BibridgeError, match="has 3 columns, but the model expects 2"):
        codec.store(np.ones((4, 3)))


def test_rows_are_paired_by_id(frames):
    source, target = frames
    assert np.array_equal(prepare((source, target[::-1])).target.values, target)
    assert np.array_equal(prepare((source, target.reset_index(drop=True))).target.values, target)
    renamed = target.rename(index={"s4": "other"})
    assert np.array_equal(prepare((source, renamed), pair_by="position").target.values, target)
    repeated = [frame.rename(index={"s4": "s5"}) for frame in (source, target[::-1])]
    for data, message in [
        ((source, renamed), "source has the ids s4.*target has the ids other"),
        ((source, target[:49]), "has 50 rows and the target has 49"),
        (repeated, r"ids repeat \(s5\)"),
        ((source[:1], target[:1]), "Only 1 of the 1 rows"),
    ]:
        with pytest.raises(BibridgeError, match=message):
            prepare(data)


def test_a_split_is_honoured_and_nothing_held_out_touches_the_codecs(frames):
    source, target = frames
    target["split"] = ["test"] * 7 + [None] * 43
    before = prepare((source, target[::-1]))
    assert np.flatnonzero(before.splits == "test").tolist() == list(range(7))
    assert before.target.values[:7].tolist() == target.iloc[:7, :3].to_numpy().tolist()
    source[before.splits != "train"] = 50.0
    target.loc[before.splits != "train", "p"] = -5
    after = prepare((source, target))
    assert [codec.fingerprint() for codec in after.codecs] == [codec.fingerprint() for codec in before.codecs]
    assert after.training_data().fingerprint != before.training_data().fingerprint


def test_each_pass_has_every_training_pair_once(frames):
    data = prepare(frames)
    train, stream = data.splits == "train", data.training_data().train
    batch = stream.take(np.arange(80))
    first, second = torch.cat([batch.x0, batch.x1], 1).split(40)
    assert (
        sorted(first.tolist()) == sorted(second.tolist()) == sorted(np.c_[data.x0, data.x1][train].tolist())
    )
    assert not torch.equal(first, second)
    assert torch.equal(stream.take(np.array([77, 3])).x0, batch.x0[[77, 3]])


def test_saved_codecs_find_their_slots_again(frames, tmp_path):
    source, target = frames
    np.savez(tmp_path / "both.npz", rna=source, atac=target)
    source.join(target).to_csv(tmp_path / "both.csv")
    source.to_csv(tmp_path / "source.csv")
    np.save(tmp_path / "target.npy", target)
    files = {"source": str(tmp_path / "source.csv"), "target": str(tmp_path / "target.npy")}
    for path, slots in [
        (tmp_path / "both.npz", {"source": "rna", "target": "atac"}),
        (tmp_path / "both.csv", {"source": "a,b", "target": "p,q,r"}),
        (None, files),
    ]:
        data = prepare(path, test_share=0.3, **slots)
        description = json.dumps(save_codecs(data.codecs, tmp_path))
        assert str(tmp_path) not in description
        codecs = load_codecs(json.loads(description), tmp_path)
        again = prepare_tables(path, recipe_type()(tables={} if path else files), codecs)
        assert again.training_data().fingerprint == data.training_data().fingerprint
        assert np.array_equal(again.x1[again.splits == "test"], data.x1[data.splits == "test"])
        assert np.array_equal(codecs.x1.store(tmp_path / "target.npy"), data.x1)
    with pytest.warns(BibridgeWarning, match="not the rows and the split"):
        prepare_tables((source[:20], target[:20]), default_recipe(), codecs)
    with pytest.raises(BibridgeError, match=r"--source and --target\. It has: rna, atac"):
        prepare(tmp_path / "both.npz")
    with pytest.raises(BibridgeError, match="both pick the columns b"):
        prepare(tmp_path / "both.csv", source="a,b", target="b,p")


def test_a_wide_table_is_reduced_without_losing_offsets():
    rng = np.random.default_rng(0)
    values = 1e9 + rng.normal(size=(40, 3)) @ rng.normal(size=(3, 30))
    codec = fit(values, max_width=10)
    assert codec.width == 3
    assert np.abs(codec.decode(codec.encode(values)) - values).max() < 1e-4


def test_a_sparse_table_is_never_made_dense():
    rng = np.random.default_rng(0)
    counts = sparse.coo_array(
        (rng.integers(1, 9, 20_000), rng.integers([[1000], [20_000]], size=(2, 20_000)))
    )
    tracemalloc.start()
    fit(counts, components=4).store(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(counts.shape)


def test_plain_tables_need_no_extra(frames, tmp_path):
    frames[0].to_csv(tmp_path / "source.csv")
    frames[1].to_parquet(tmp_path / "target.parquet")
    script = """
import sys
class Absent:
    def find_spec(self, name, *rest):
        if name in ("anndata", "pandas", "sklearn", "pooch"):
            raise ModuleNotFoundError(name)
from bibridge.tasks.tables.table_data import prepare_tables
from bibridge.modalities.table.writing import write_results
from bibridge.config.recipe import recipe_type
assert not {"anndata", "pandas", "sklearn", "pooch"} & set(sys.modules)
sys.meta_path.insert(0, Absent())
data = prepare_tables(("source.csv", "target.parquet"), recipe_type()(tables={"max_width": 2}))
write_results("out.parquet", data.x1[:, None])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(pd.read_parquet(tmp_path / "out.parquet")) == 50


@pytest.mark.parametrize(
    ("name", "source", "target", "widths"),
    [
        ("eccite_rna_protein.h5ad", "X", "protein", (64, 49)),
        ("snareseq_rna_atac.npz", "rna", "atac", (10, 19)),
    ],
)
def test_real_data(shared_data, name, source, target, widths):
    data = prepare(shared_data / "cells" / name, source=source, target=target)
    assert (data.source_codec.width, data.target_codec.width) == widths
    assert data.x0[data.splits == "train", : widths[0]].var() == pytest.approx(1, abs=0.01)
    test = data.splits == "test"
    assert np.allclose(
        data.target_codec.decode(torch.from_numpy(data.x1[test])), data.target.values[test], 1e-5, 1e-5
    )

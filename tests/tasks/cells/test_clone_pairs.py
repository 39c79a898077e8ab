import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from toy_cells import CLONES_ALONE, cell_recipe

from bibridge.config.recipe import recipe_type
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.cells.encoding import prepare_cells


def places(cells, endpoints):
    known = {row.tobytes(): place for place, row in enumerate(cells.endpoints)}
    return np.array([known[row.tobytes()] for row in endpoints.numpy()])


def test_pairs_are_relatives_within_one_split_drawn_evenly(prepared):
    data = prepared.training_data()
    for split, stream in (("train", data.train), ("validation", data.validation)):
        batch = stream.take(np.arange(20_000))
        early, late = places(prepared.early, batch.x0), places(prepared.late, batch.x1)
        assert np.array_equal(prepared.early.clones[early], prepared.late.clones[late])
        assert set(early) == set(np.flatnonzero(prepared.early.splits == split))
        assert len(set(zip(early, late, strict=True))) == len(stream)
        assert chisquare(np.unique(early, return_counts=True)[1]).pvalue > 0.001


@given(positions=st.lists(st.integers(0, 2**50), min_size=1, max_size=20))
def test_a_pair_depends_only_on_its_position(prepared, positions):
    together = prepared.training_data().train.take(np.array(positions))
    stream = prepared.training_data().train
    assert torch.equal(together.x1, torch.cat([stream.take(np.array([p])).x1 for p in positions]))


def test_the_split_ignores_the_seed_of_training_and_the_order_of_cells(original, prepared):
    reseeded = prepare_cells(original, recipe_type()(cells=prepared.settings, train={"seed": 5}))
    batches = [data.training_data().train.take(np.arange(9)).x0 for data in (prepared, reseeded)]
    assert not torch.equal(*batches)
    for data in (reseeded, prepare_cells(original[::-1], cell_recipe())):
        assert data.clone_names == prepared.clone_names
        assert np.array_equal(data.clone_splits, prepared.clone_splits)


def test_shares_may_be_zero(original):
    data = prepare_cells(original, cell_recipe(validation_share=0, test_share=0))
    assert data.training_data().validation is None
    assert len(data.fixed_pairs()) == 0


@pytest.mark.parametrize("protocol", ["clean", "paper"])
def test_one_held_out_cell_holds_out_its_clone(adata, protocol):
    obs = adata.obs
    obs["split"] = np.where((obs.day == 4) & obs.clone.isin(["c3", "c7"]), "Test", None)
    data = prepare_cells(adata, cell_recipe(protocol=protocol))
    assert np.array(data.clone_names)[data.clone_splits == "test"].tolist() == ["c3", "c7"]
    assert (data.clone_splits == "validation").sum() == 6
    obs["split"] = np.where(obs.day == 6, "val", "train")
    with pytest.raises(BibridgeError, match=r"every clone.*split_key=none"):
        prepare_cells(adata, cell_recipe(protocol=protocol))
    assert (prepare_cells(adata, cell_recipe(split_key=None)).clone_splits == "train").sum() == 48


@pytest.mark.parametrize(("protocol", "names"), [("clean", ["dish"]), ("paper", ["plate"])])
def test_only_the_paper_takes_the_context_from_the_late_cell(adata, protocol, names):
    adata.obs["well"] = np.where(adata.obs.day == 2, "dish", "plate")
    data = prepare_cells(adata, cell_recipe(protocol=protocol, context_key="well"))
    assert data.early.codec.context_names == names
    assert data.training_data().network == {"labels": 1}


def test_contexts_travel_with_their_pairs(adata):
    data = prepare_cells(adata, cell_recipe(context_key="well"))
    batch = data.training_data().train.take(np.arange(100))
    rows = data.early.rows[places(data.early, batch.x0)]
    assert (batch.label + 1).tolist() == adata.obs.well.iloc[rows].tolist()
    adata.obs["well"] = adata.obs.well.where(np.arange(len(adata)) != rows[0])
    with pytest.raises(BibridgeError, match=f"empty or new.*cell{rows[0]}"):
        prepare_cells(adata, cell_recipe(context_key="well"))


def test_the_paper_protocol_gives_the_paper_counts(shared_data):
    recipe = recipe_type()(cells=CLONES_ALONE | {"protocol": "paper", "rep": "X_spring"})
    data = prepare_cells(shared_data / "cells/larry_full_spring2d.h5ad", recipe)
    training, test = data.training_data(), data.fixed_pairs()
    assert (len(data.clone_names), len(training.train), len(test)) == (1243, 31_840, 3968)
    early, late = test.early[:512], test.late[:512]
    assert (len(set(early)), len(set(late)), len(set(zip(early, late, strict=True)))) == (25, 78, 113)
    assert data.late.codec.context_names == ["1", "2"]


def test_overlapping_clones_do_not_straddle_a_split(shared_data):
    recipe = recipe_type()(cells=CLONES_ALONE | {"from_time": 12, "to_time": 28, "rep": "X_umap10"})
    data = prepare_cells(shared_data / "cells/celltag_biddy_umap10.h5ad", recipe)
    assert len(set(data.clone_families)) == 58
    assert set(data.early.splits) == {"train", "validation", "test"}
    for cells in (data.early, data.late):
        rows, clones = cells.members.nonzero()
        assert np.array_equal(cells.splits[rows], data.clone_splits[clones])
    batch = data.training_data().train.take(np.arange(500))
    early, late = (
        data.early.members[places(data.early, batch.x0)],
        data.late.members[places(data.late, batch.x1)],
    )
    assert early.multiply(late).sum(1).all()


def test_real_genes(shared_data):
    recipe = recipe_type()(cells=CLONES_ALONE | {"from_time": 4})
    data = prepare_cells(shared_data / "cells/larry_cospar_781.h5ad", recipe)
    codec = data.late.codec
    assert (len(data.clone_names), codec.shape, codec.space.scale) == (113, (64,), "counts")
    assert len(codec.columns) == 2000

"""Which cells are paired, on populations whose right pairing is known."""

import anndata
import numpy as np
import pandas as pd
import pytest

import bibridge
from bibridge.config.presets import flatten, load_recipe
from bibridge.config.recipe import default_recipe
from bibridge.runtime.errors import BibridgeWarning
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.cells.pairing.clones import read_clones
from bibridge.tasks.cells.pairing.transport_plans import transport_pairs
from bibridge.tasks.cells.sources import read_sources

CELLS = 300


def two_arms(days=(0, 1), swapped=False, clones=0):
    """Two clusters, at y = -3 and y = 3, that move along x. A `swapped` lineage crosses to the other one."""
    random = np.random.default_rng(0)
    day, number = np.repeat(days, CELLS), np.tile(np.arange(CELLS), len(days))
    lineage = np.where(number % 2, 1, -1)
    side = np.where(swapped & (day > days[0]), -lineage, lineage)
    obs = pd.DataFrame(
        {"day": day, "lineage": lineage, "side": side}, index=[f"cell{n}" for n in range(len(day))]
    )
    if clones:
        obs["clone"] = pd.Categorical([f"c{n}" if n < clones else None for n in number])
    places = np.c_[4.0 * day, 3.0 * side] + random.normal(0, 0.4, (len(day), 2))
    return anndata.AnnData(obs=obs, obsm={"X_emb": places})


def prepare(adata, **settings):
    return prepare_cells(adata, load_recipe("cells", flatten({"cells": {"rep": "X_emb"} | settings})))


def training_pairs(data, count=2000):
    batch = data.training_data().train.take(np.arange(count))
    return data.codecs.x0.decode(batch.x0), data.codecs.x1.decode(batch.x1)


def share_that_crosses(data):
    early, late = training_pairs(data)
    return (early[:, 1] * late[:, 1] < 0).mean()


@pytest.mark.parametrize(("early", "late"), [(400, 400), (2100, 300)])
def test_transport_on_a_line_matches_quantiles_and_keeps_both_margins(early, late):
    random = np.random.default_rng(0)
    x0, x1 = random.normal(size=(early, 1)), random.normal(5, 2, (late, 1))
    sources, targets = transport_pairs(x0, x1, 2, random)
    assert np.median(np.abs(x1[targets] - (5 + 2 * x0[sources]))) < 0.3
    assert len(np.unique(sources)) > 0.95 * early and len(np.unique(targets)) > 0.95 * late


def test_without_barcodes_cells_stay_near_and_the_run_says_what_it_assumes(capsys):
    data = prepare(two_arms(swapped=True))
    assert data.facts()["coupling"] == "ot" and share_that_crosses(data) < 0.1
    assert "by optimal transport, which assumes" in " ".join(capsys.readouterr().err.split())


def test_a_few_clones_overrule_transport_for_cells_that_have_none():
    adata = two_arms(swapped=True, clones=30)
    both, clones = prepare(adata), prepare(adata, coupling="clones")
    assert both.facts()["coupling"] == "both" and share_that_crosses(both) > 0.9
    assert len(np.unique(training_pairs(both)[1], axis=0)) > 200
    assert len(np.unique(training_pairs(clones)[1], axis=0)) == clones.facts()["train_clones"]
    assert share_that_crosses(prepare(adata, coupling="ot")) < 0.1


@pytest.mark.parametrize("clones", [0, 30])
def test_no_pair_leaves_its_group(clones):
    assert share_that_crosses(prepare(two_arms(swapped=True, clones=clones), within="lineage")) == 1


def test_a_group_of_one_time_is_named_and_left_unpaired():
    adata = two_arms()
    adata = adata[(adata.obs.day == 0) | (adata.obs.side < 0)].copy()
    with pytest.warns(BibridgeWarning, match="1 in obs\\['side'\\] has training cells at only one"):
        assert (training_pairs(prepare(adata, within="side"))[0][:, 1] < 0).all()
    with pytest.warns(BibridgeWarning), pytest.raises(bibridge.BibridgeError, match="Check --within"):
        prepare(adata, within="day").training_data()


def test_growth_explains_a_population_that_transport_would_explain_by_crossing():
    adata = two_arms(days=(0, 2))
    thinned = (adata.obs.day == 2) & (adata.obs.side < 0) & (np.arange(adata.n_obs) % 8 > 0)
    adata = adata[~thinned].copy()
    adata.obs["rate"] = np.where(adata.obs.side > 0, 2.0, 1.0)  # Fourfold in two days.
    assert share_that_crosses(prepare(adata)) == pytest.approx(0.3, abs=0.06)
    weighted = prepare(adata, growth="rate")
    assert share_that_crosses(weighted) < 0.06
    assert (training_pairs(weighted)[0][:, 1] > 0).mean() == pytest.approx(0.8, abs=0.06)
    adata.obs.loc["cell3", "rate"] = -1
    with pytest.raises(bibridge.BibridgeError, match=r"negative or no number for 1 cells \(cell3\)"):
        prepare(adata, growth="rate")


def test_growth_is_read_from_the_sizes_of_clones():
    adata = two_arms(clones=CELLS)
    doubled = adata[(adata.obs.day == 1) & (adata.obs.side > 0)]
    adata = anndata.concat([adata, doubled], index_unique="-")
    early = prepare(adata, growth="clones").all_early
    upper = adata.obs.side.to_numpy()[early.rows] > 0
    assert early.growth[upper] == pytest.approx(2, abs=0.02)
    assert early.growth[~upper] == pytest.approx(1, abs=0.02)


def test_a_clone_is_held_out_on_all_days_and_every_span_is_learned():
    adata = two_arms(days=(0, 1, 2), clones=120)
    # A third of the clones is missed on each day.
    adata.obs["clone"] = adata.obs.clone.where(np.arange(adata.n_obs) % 3 != adata.obs.day)
    data = prepare(adata, times="all")
    splits = pd.concat(pd.Series(each.splits, adata.obs.clone.iloc[each.rows]) for each in data.timepoints)
    assert len(data.clone_names) == 120 and splits.groupby(level=0, observed=True).nunique().max() == 1
    batch = data.training_data().train.take(np.arange(600))
    days = np.c_[data.codecs.x0.decode(batch.x0)[:, 0], data.codecs.x1.decode(batch.x1)[:, 0]] / 4
    assert data.codecs.x1.spans == [(0, 1), (0, 2), (1, 2)]
    assert np.array_equal(days.round(), np.array(data.codecs.x1.spans)[batch.label])


@pytest.mark.parametrize("clones", [0, 30])
def test_no_held_out_cell_is_trained_on(clones):
    data = prepare(two_arms(clones=clones))
    batch = data.training_data().train.take(np.arange(4000))
    for cells, drawn in zip(data.timepoints, (batch.x0, batch.x1), strict=True):
        assert (cells.splits != "train").sum() > 40
        assert not np.isin(drawn[:, 0], cells.endpoints[cells.splits != "train", 0]).any()


@pytest.mark.parametrize("clones", [0, 30])
def test_copies_of_a_cell_share_its_split(clones):
    adata = two_arms(clones=clones)
    copies = [adata.copy() for _ in range(3)]
    for number, copy in enumerate(copies[:2] if clones else ()):
        copy.obs["clone"] = copy.obs.clone.cat.rename_categories(
            lambda name, number=number: f"{name}-{number}"
        )
    for cells in prepare(anndata.concat(copies, index_unique="-")).timepoints:
        splits = pd.Series(cells.splits).groupby(cells.endpoints[:, 0])
        assert splits.nunique().max() == 1 and (cells.splits == "test").mean() == pytest.approx(0.1, abs=0.05)


def test_a_cell_keeps_its_split_in_a_renamed_and_shuffled_subset():
    adata, rows = two_arms(), np.random.default_rng(0).permutation(2 * CELLS)[:400]
    whole, subset = prepare(adata), adata[rows].copy()
    subset.obs_names = [f"other{n}" for n in range(400)]
    splits = np.concatenate([cells.splits for cells in whole.timepoints])
    for cells in prepare_cells(subset, default_recipe(), whole.codecs).timepoints:
        assert np.array_equal(cells.splits, splits[rows[cells.rows]])


def test_no_pair_joins_two_contexts_that_cells_keep():
    adata = two_arms(swapped=True)
    assert share_that_crosses(prepare(adata, context_key="lineage")) == 1
    adata.obs["dish"] = np.where(adata.obs.day == 0, adata.obs.lineage, 7)
    assert share_that_crosses(prepare(adata, context_key="dish")) < 0.1
    adata.obs["drug"] = np.where(adata.obs.index.str.endswith("1"), adata.obs.dish, adata.obs.lineage)
    with pytest.raises(bibridge.BibridgeError, match="unclear whether cells keep theirs.*--within drug"):
        prepare(adata, context_key="drug").training_data()
    codec = prepare(adata, context_key="dish").codecs.x0
    adata.obs["dish"] = 5
    with pytest.raises(bibridge.BibridgeError, match="not trained on 5 in obs"):
        read_sources(codec, adata)


@pytest.mark.parametrize("placeholder", ["No_contig", "0", "unbarcoded"])
def test_a_placeholder_is_known_by_its_size(placeholder):
    adata = two_arms(clones=40)
    adata.obs["clone"] = adata.obs.clone.astype(object).fillna(placeholder)
    with pytest.warns(BibridgeWarning, match=f"520 cells have {placeholder} in"):
        assert len(prepare(adata).clone_names) == 40


def test_a_large_clone_among_others_of_all_sizes_is_kept():
    ids = np.repeat(np.arange(30), [400 // n for n in range(1, 31)])
    adata = anndata.AnnData(obs=pd.DataFrame({"clone": ids}).rename(index=str))
    assert read_clones(adata, "clone", drop_giants=True).members.sum() == len(ids)

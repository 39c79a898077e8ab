import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from toy_cells import FATES, KEYS, branching_cells

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.core.noise import StratifiedNoise
from bibridge.networks.vector_dit import VectorDiT
from bibridge.sampling.sampling import Sampling

pytestmark = pytest.mark.usefixtures("no_loss_plots")

QUICK = {"train.ema": 0.98, "train.validate_every": 350, "cells.components": 6}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("cells") / "m"
    bibridge.train(branching_cells(clones=300, loyalty=0.7), out, steps=700, set=QUICK, **KEYS)
    return out


@pytest.fixture(scope="module")
def pipe(model):
    return bibridge.Pipeline.from_pretrained(model)


@pytest.fixture
def cells():
    """The same genes and progenitor states as in training. Unbarcoded cells were never trained on."""
    return branching_cells(clones=300, loyalty=0.7)


def test_fates_are_the_true_probabilities_and_nan_for_other_times(pipe, cells):
    fates, early = pipe.fates(cells), (cells.obs.day == 2).to_numpy()
    assert (list(fates.columns), list(fates.index)) == (FATES, list(cells.obs_names))
    assert fates[~early].isna().all(axis=None)
    assert fates[early].sum(axis=1).to_numpy() == pytest.approx(1)
    by_bias = fates[early].groupby(cells.obs.bias[early], observed=True).mean()
    assert by_bias.to_numpy() == pytest.approx(0.1 + 0.7 * np.eye(3), abs=0.09)


def test_fates_do_not_depend_on_the_batch_or_the_order_of_genes(pipe, cells, monkeypatch):
    few = cells[:60]
    together = pipe.fates(few, count=8)
    monkeypatch.setattr(Sampling, "batch_size", 16)
    pd.testing.assert_frame_equal(pipe.fates(few[:, ::-1], count=8), together, atol=1e-3)


def test_generated_cells_come_back_as_genes(pipe, cells):
    early = cells[(cells.obs.day == 2) & (cells.obs.bias == "Monocyte")]
    genes = pd.DataFrame(pipe.translate(early, count=4).reshape(4 * early.n_obs, -1), columns=pipe.columns())
    assert genes.filter(like="Monocyte").mean(axis=None) > genes.filter(like="Erythroid").mean(axis=None) + 1
    assert pipe.translate(cells, reverse=True).shape == ((cells.obs.day == 6).sum(), 1, cells.n_vars)


def test_a_wild_sample_still_decodes_to_possible_expression(pipe):
    codec = pipe._model.x1
    genes = codec.decode(torch.full((1, codec.width), 1e3))
    assert (genes.min(), genes.max()) == pytest.approx((0, np.log1p(1e4)))


def test_translate_reads_the_layer_and_the_scale_that_it_is_told(cli, model, pipe, cells, tmp_path):
    few = cells[:40].copy()
    counts = few.X.toarray()
    few.layers["logs"] = np.log1p(1e4 * counts / counts.sum(1, keepdims=True))
    expected = pipe.translate(few, smooth=True)
    few.X = few.X[::-1]
    few.write_h5ad(tmp_path / "in.h5ad")
    command = ["translate", tmp_path / "in.h5ad", "--model", model, "--layer", "logs", "--smooth", "--out"]
    assert "take --expression counts" in " ".join(cli(*command, tmp_path / "logged.npy")[2].split())
    cli(*command, tmp_path / "counts.npy", "--expression", "counts")
    np.testing.assert_allclose(np.load(tmp_path / "logged.npy"), expected, atol=1e-2)
    assert np.abs(np.load(tmp_path / "counts.npy") - expected).max() > 0.1


def test_the_command_writes_a_copy_with_all_else_intact_and_plots(cli, model, cells, tmp_path):
    cells.obs_names = ["twin", "twin", *cells.obs_names[2:]]
    cells.obs["note"], cells.uns["mine"], cells.layers["raw"] = "text", {"a": 1}, cells.X.copy()
    cells.write_h5ad(tmp_path / "in.h5ad", convert_strings_to_categoricals=False)
    flags = ["--model", model, "--out", tmp_path / "out.h5ad", "--count", 16, "--state-key", "bias"]
    status, output, _ = cli("fates", tmp_path / "in.h5ad", *flags, "--plots", tmp_path / "plots")
    assert status == 0
    assert "Monocyte" in output
    assert len(list((tmp_path / "plots").glob("*.png"))) == 4

    with pytest.warns(UserWarning, match="not unique"):
        copy = anndata.read_h5ad(tmp_path / "out.h5ad")
    pd.testing.assert_frame_equal(copy.obs[cells.obs.columns], cells.obs)
    assert (copy.X != cells.X).nnz == (copy.layers["raw"] != cells.X).nnz == 0
    assert copy.uns["mine"] == {"a": 1}
    early, fates = (copy.obs.day == 2).to_numpy(), copy.obsm["fate_probabilities"]
    assert copy.obs.fate_entropy[early].to_numpy() == pytest.approx(
        stats.entropy(fates[early], base=2, axis=1)
    )
    assert copy.obs.fate_entropy[~early].isna().all()
    assert list(copy.uns["state_to_fate"].idxmax(axis=1)) == FATES

    counts = cells.X[early].toarray()
    logged = np.log1p(1e4 * counts[:, 12] / counts.sum(1))
    correlations = copy.varm["fate_correlations"]
    assert correlations.Monocyte.iloc[12] == pytest.approx(
        stats.pearsonr(logged, fates.Monocyte[early])[0], abs=1e-4
    )
    assert all(gene.startswith(fate) for fate, gene in correlations.idxmax().items())
    named = copy.varm["fate_fdr"] <= 0.05
    assert "shuffled clones" in copy.uns["fate_fdr_null"]
    for fate in FATES:
        markers = named.index.str.startswith(fate)
        assert named[fate][markers].all() and named[fate][~markers].sum() <= 2
    assert "already exists" in cli("fates", tmp_path / "in.h5ad", *flags)[2]


def test_earlier_results_are_kept_under_other_names_and_our_own_are_replaced(pipe, cells, tmp_path):
    few, path = cells[:80].copy(), tmp_path / "cells.h5ad"
    few.obsm["lineages_fwd"], few.obs["term_states_fwd_probs"] = np.ones((80, 2)), 0.5
    few.obs["fate_Monocyte"], few.obs["previous_fate_Monocyte"] = 7, 8
    few.write_h5ad(path)
    options = {"out": path, "overwrite": True, "count": 2}
    with pytest.warns(bibridge.BibridgeWarning, match="'lineages_fwd'. is now 'previous_lineages_fwd'"):
        first = bibridge.annotate_fates(path, pipe, **options)
    assert (first.obsm["previous_lineages_fwd"] == 1).all() and (
        first.obs.previous_term_states_fwd_probs == 0.5
    ).all()
    assert (first.obs.previous_fate_Monocyte == 8).all() and (
        first.obs.previous_previous_fate_Monocyte == 7
    ).all()
    first.obsp["T_fwd"] = first.obsp["T_fwd"].T.tocsr()
    first.write_h5ad(path, convert_strings_to_categoricals=False)
    with pytest.warns(bibridge.BibridgeWarning, match="are kept: obsp.'T_fwd'. is now 'previous_T_fwd'.$"):
        second = bibridge.annotate_fates(path, pipe, seed=1, **options)
    assert (
        set(second.obs) == set(first.obs) and (second.obsp["previous_T_fwd"] != first.obsp["T_fwd"]).nnz == 0
    )


def test_standard_errors_are_those_between_seeds(pipe, cells):
    early = cells[cells.obs.day == 2][:150]
    one, other = (bibridge.annotate_fates(early, pipe, seed=seed).obsm for seed in (0, 1))
    between = np.square(one["fate_probabilities"] - other["fate_probabilities"]).mean(axis=None) / 2
    assert 0.8 < np.sqrt(np.square(one["fate_standard_errors"]).mean(axis=None) / between) < 1.8


def test_in_reverse_late_cells_get_progenitors_of_their_own_kind(pipe, cells):
    copy = bibridge.annotate_fates(cells, pipe, reverse=True, count=16)
    late = copy.obs[copy.obs.day == 6]
    assert (
        np.mean(cells.obs.bias[late.nearest_progenitor].to_numpy(str) == late.cell_type.to_numpy(str)) > 0.8
    )
    assert np.isnan(copy.obsm["progenitor_state"][copy.obs.day != 6]).all()
    assert "nearest_progenitor" not in cells.obs


def test_scanpy_and_cellrank_find_their_slots(pipe, cells):
    cells.uns["cell_type_colors"] = ["red", "#00ff00", "blue", "black"]
    copy = bibridge.annotate_fates(cells[:500], pipe, count=8)
    day, fates, lineages, chain = (
        copy.obs.day.to_numpy(),
        copy.obsm["fate_probabilities"],
        copy.obsm["lineages_fwd"],
        copy.obsp["T_fwd"],
    )
    np.testing.assert_equal(copy.obs.fate_Monocyte.to_numpy(), fates.Monocyte.to_numpy())
    assert list(copy.obs.term_states_fwd.cat.categories) == FATES
    assert list(copy.uns["term_states_fwd_colors"]) == ["#ff0000", "#00ff00", "#0000ff"]
    assert list(copy.obs.term_states_fwd.dropna()) == list(copy.obs.cell_type[day == 6])
    assert lineages.sum(1) == pytest.approx(1) and np.array_equal(lineages[day == 2], fates[day == 2])
    assert np.asarray(chain.sum(1)) == pytest.approx(1) and chain[day != 4][:, day != 6].nnz == 0
    assert np.abs(chain @ lineages - lineages)[day == 2].mean() < 0.03


@pytest.mark.parametrize("in_the_file", [True, False])
def test_shuffled_barcodes_name_no_gene(cells, tmp_path, capsys, in_the_file):
    cells.obs["clone"] = np.random.default_rng(0).permutation(cells.obs.clone.to_numpy())
    with pytest.warns(bibridge.BibridgeWarning, match="barcodes add nothing"):
        pipe = bibridge.train(cells, tmp_path, steps=2, set={"cells.components": 6}, **KEYS)
    if not in_the_file:
        del cells.obs["clone"]
    with pytest.warns(bibridge.BibridgeWarning, match="barcodes add nothing.*no gene is named"):
        copy = bibridge.annotate_fates(cells, pipe, count=1, steps=1)
    assert "Genes that go with" not in capsys.readouterr().err
    assert (copy.varm["fate_fdr"] == 1).all(axis=None)


def test_cells_far_from_training_are_flagged(pipe, cells):
    few = cells[cells.obs.day == 2][:40].copy()
    counts = few.X.toarray()
    counts[0, :10] *= 100
    counts[1, 30::2] = 0  # These genes varied only by chance, so the model's axes miss most of this.
    few.X = counts
    with pytest.warns(bibridge.BibridgeWarning, match="2 of 40 cells of time 2 lie far"):
        copy = bibridge.annotate_fates(few, pipe, count=2)
    assert list(np.flatnonzero(copy.obs.far_from_training)) == [0, 1]


def test_no_type_is_lost_in_silence(cells, tmp_path):
    loners = np.flatnonzero((cells.obs.day == 6) & cells.obs.clone.isna())[:6]
    cells.obs["cell_type"] = np.where(np.isin(np.arange(cells.n_obs), loners), "Rare", cells.obs.cell_type)
    options = {"steps": 1, "rep": "X_emb", **KEYS}
    assert "Rare" in bibridge.train(cells, tmp_path / "a", **options).fates(cells[:9], count=1)
    narrow = bibridge.train(cells[cells.obs.clone.notna()], tmp_path / "b", **options)
    with pytest.warns(bibridge.BibridgeWarning, match="saw no Rare at time 6.* 6 of these"):
        narrow.fates(cells, count=1, steps=1)


def test_without_labels_fates_are_clusters_and_an_embedding_translates_as_an_array(cells, tmp_path):
    del cells.obs["cell_type"]
    pipe = bibridge.train(cells, tmp_path / "m", steps=2, rep="X_emb", **KEYS | {"label_key": None})
    with pytest.warns(bibridge.BibridgeWarning, match="k-means clusters"):
        assert pipe.fates(cells[:20], count=2).shape == (20, 8)
    early = cells[cells.obs.day == 2]
    np.testing.assert_allclose(
        pipe.translate(np.array(early.obsm["X_emb"])), pipe.translate(early), atol=1e-4
    )


def test_odd_names_of_types_do_not_break_the_file(cells, tmp_path):
    cells.obs["cell_type"] = cells.obs.cell_type.cat.rename_categories(
        {"Monocyte": "Mo/DC", "Erythroid": "_index", "Neutrophil": "entropy"}
    )
    pipe = bibridge.train(cells, tmp_path / "m", steps=2, rep="X_emb", **KEYS)
    with pytest.warns(bibridge.BibridgeWarning, match="Mo/DC"):
        bibridge.annotate_fates(cells[:20], pipe, out=tmp_path / "out.h5ad", count=2)
    copy = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert set(copy.obsm["fate_probabilities"]) == {"Mo|DC", "_index_", "entropy"}
    assert {"fate_Mo|DC", "fate_entropy", "fate_entropy_"} <= set(copy.obs)


def test_the_papers_recipe_runs_with_a_context_and_separate_networks(cells, tmp_path):
    sizes = {
        "network": {"depth": 1, "width": 16, "heads": 2, "shared": False},
        "cells.components": 10,
        "train.batch_size": 16,
    }
    pipe = bibridge.train(cells, tmp_path / "m", recipe="paper-larry", steps=2, set=sizes, **KEYS)
    assert pipe._model.config.network.labels == 2
    del cells.obs["well"]
    with pytest.warns(bibridge.BibridgeWarning, match="take each in turn"):
        assert np.isfinite(pipe.translate(cells[:20], count=2, steps=3)).all()


def test_the_papers_vector_network_has_its_131_million_parameters():
    with torch.device("meta"):
        network = VectorDiT(load_recipe("paper-larry").network, (64,), [])
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == 131


def test_a_run_stops_on_validation_clones_and_keeps_its_best_step(tmp_path):
    settings = {"train": {"ema": 0, "patience": 3, "validate_every": 20}, "cells.components": 40}
    pipe = bibridge.train(branching_cells(clones=20), tmp_path / "m", steps=5000, set=settings, **KEYS)
    (last,) = (tmp_path / "m" / "run" / "checkpoints").iterdir()
    assert pipe._model.history["steps"] == int(last.name.removeprefix("step-")) - 60 < 2000
    saved = bibridge.Pipeline.from_pretrained(tmp_path / "m")
    torch.testing.assert_close(saved._model.predictor.state_dict(), pipe._model.predictor.state_dict())


def test_stratified_draws_are_each_normal_and_together_even():
    draws = StratifiedNoise(0, torch.arange(1000), 64).normal(torch.empty(64_000, 2)).reshape(1000, 64, 2)
    assert stats.kstest(draws[:, 5, 1], "norm").pvalue > 0.01
    assert draws.mean(1).std() < 0.5 / 64**0.5


def test_the_wrong_kind_of_model_or_recipe_is_named(pipe, shapes_pipeline, cells, tmp_path):
    with pytest.raises(bibridge.BibridgeError, match="needs a model of cells"):
        shapes_pipeline.fates(cells)
    with pytest.raises(bibridge.BibridgeError, match="needs a model of text and images"):
        pipe.imagine("a fox")
    with pytest.raises(bibridge.BibridgeError, match="cells need .*mlp or vector-dit"):
        bibridge.train(cells, tmp_path / "m", recipe="paper-l", **KEYS)

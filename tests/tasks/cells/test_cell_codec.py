import json

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA, TruncatedSVD
from toy_cells import FATES, branching_cells, cell_recipe

from bibridge.config.recipe import default_recipe
from bibridge.data import matrices, projection
from bibridge.model.codec_files import load_codecs, save_codecs
from bibridge.runtime.errors import BibridgeError, BibridgeWarning
from bibridge.tasks.cells.encoding import prepare_cells


def logged(adata, total=1e4):
    counts = adata.X.toarray().astype(float)
    return np.log1p(total * counts / counts.sum(1, keepdims=True))


def training_rows(data):
    return np.sort(np.concatenate([cells.rows[cells.splits == "train"] for cells in (data.early, data.late)]))


@pytest.mark.parametrize("iterative", [False, True])
def test_the_space_is_the_pca_of_variable_genes(original, monkeypatch, iterative):
    if iterative:
        monkeypatch.setattr(projection, "_SMALL_MATRIX", 0)
        monkeypatch.setattr(matrices, "_BLOCK_VALUES", 5000)
    data = prepare_cells(original, cell_recipe(genes=50))
    codec, rows = data.late.codec, training_rows(data)
    values = logged(original)[rows]
    variable = np.sort(np.argsort(-values.var(0))[:50])
    pca = PCA(8, svd_solver="full").fit(values[:, variable])
    endpoints = codec.encode(original[rows])
    assert codec.columns == original.var_names[variable].tolist()
    assert endpoints.var().item() == pytest.approx(1, abs=0.01)
    expected = pca.inverse_transform(pca.transform(values[:, variable])).clip(0)
    assert np.allclose(codec.decode(endpoints), expected, atol=1e-4)


def test_the_paper_space_is_fitted_on_all_barcoded_cells(original):
    data = prepare_cells(original, cell_recipe(genes=50, protocol="paper"))
    cells = original[original.obs.day.isin([2, 6]) & original.obs.clone.notna()]
    values = np.log1p(1e4 * cells.X.toarray().astype(float))
    codes = TruncatedSVD(8, random_state=0).fit_transform(values[:, np.sort(np.argsort(-values.var(0))[:50])])
    assert np.allclose(data.late.codec.store(cells), (codes - codes.mean(0)) / codes.std(0), atol=1e-4)


def test_an_embedding_keeps_its_proportions_and_units(adata):
    adata.obsm["X_emb"] = pd.DataFrame(adata.obsm["X_emb"] * [1, 30] + 1e9, adata.obs_names, ["u", "v"])
    codec = prepare_cells(adata, cell_recipe(rep="X_emb")).late.codec
    places, endpoints = adata.obsm["X_emb"].to_numpy(), codec.encode(adata)
    assert np.corrcoef(pdist(places), pdist(endpoints))[0, 1] > 0.99999
    assert np.abs(codec.decode(endpoints) - places).max() < 1e-3
    adata.obsm["X_emb"] = adata.obsm["X_emb"][["v", "u"]]
    assert torch.equal(codec.encode(adata), endpoints)
    adata.obsm["X_emb"] = np.ones((len(adata), 3))
    with pytest.raises(BibridgeError, match="has 3 columns"):
        codec.store(adata)


@pytest.mark.parametrize("rep", [None, "X_emb"])
def test_nothing_held_out_touches_the_codecs(adata, rep):
    before = prepare_cells(adata, cell_recipe(rep=rep))
    others = ~np.isin(np.arange(len(adata)), training_rows(before))
    adata.X = sparse.csr_matrix(adata.X.toarray() + 77.5 * others[:, None])
    adata.obsm["X_emb"][others] += 1e3
    adata.obs["cell_type"] = np.where(others, "Alien", adata.obs["cell_type"])
    after = prepare_cells(adata, cell_recipe(rep=rep))
    assert [codec.fingerprint() for codec in after.codecs] == [codec.fingerprint() for codec in before.codecs]
    assert after.late.label_names == [*FATES, "Alien"]
    assert after.training_data().fingerprint != before.training_data().fingerprint


@pytest.mark.parametrize(
    "form", [sparse.csc_matrix, lambda m: m.toarray().astype(np.int32), sparse.csr_array]
)
def test_the_form_of_the_matrix_is_immaterial_and_it_is_left_alone(adata, prepared, form):
    adata.X = form(adata.X)
    untouched = adata.copy()
    data = prepare_cells(adata, cell_recipe())
    assert data.training_data().fingerprint == prepared.training_data().fingerprint
    assert np.allclose(data.late.endpoints, prepared.late.endpoints, atol=1e-5)
    assert (sparse.csr_array(adata.X) != sparse.csr_array(untouched.X)).nnz == 0
    assert adata.obs.equals(untouched.obs)


def test_cells_on_disk_and_in_layers_are_read(adata, prepared, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    adata.raw, adata.layers["counts"], adata.X = adata.copy(), adata.X, -logged(adata)
    for data, layer in ((backed, None), (adata, "counts"), (adata, "raw")):
        result = prepare_cells(data, cell_recipe(layer=layer))
        assert np.allclose(result.late.endpoints, prepared.late.endpoints, atol=1e-5)
    with pytest.warns(BibridgeWarning, match="no layer 'raw'"):
        assert np.allclose(result.late.codec.store(backed, result.late.rows), result.late.endpoints)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_genes_are_matched_by_name(adata):
    adata.var_names = [*adata.var_names[:-1], "Monocyte0"]
    codec = prepare_cells(adata, cell_recipe()).late.codec
    order = np.random.default_rng(0).permutation(adata.n_vars)
    counts = np.c_[adata.X.toarray()[:, order], np.full(len(adata), 500)]
    other = anndata.AnnData(counts, var=pd.DataFrame(index=[*adata.var_names[order], "Extra"]))
    assert np.allclose(codec.store(other, [5, 2, 5]), codec.store(adata)[[5, 2, 5]], atol=1e-5)


def test_missing_genes_are_counted(original, prepared):
    codec = prepared.late.codec
    with pytest.warns(BibridgeWarning, match="lack 9 of the model's 90 genes"):
        partial = codec.store(original[:, :81])
    assert np.corrcoef(partial[:, 0], codec.store(original)[:, 0])[0, 1] > 0.99
    with pytest.raises(BibridgeError, match="lack 45 of the model's 90 genes"):
        codec.store(original[:, ::2])


def test_counts_and_logs_are_told_apart_anew(original, adata, prepared):
    codec = prepared.late.codec
    expected, values = codec.store(original), logged(original)
    for matrix in (np.expm1(values), np.expm1(values) / 1e4, values):
        adata.X = matrix
        assert np.allclose(codec.store(adata), expected, atol=1e-4)
    assert not np.allclose(codec.store(adata, expression="counts"), expected, atol=0.1)

    adata.X = logged(original, total=300)
    from_logs = prepare_cells(adata, cell_recipe()).late.codec
    assert np.allclose(from_logs.store(original), from_logs.store(adata), atol=1e-4)


def test_an_override_in_training_holds_for_the_same_file_later(original):
    data = prepare_cells(original, cell_recipe(expression="logged"))
    assert np.array_equal(data.late.codec.store(original, data.late.rows), data.late.endpoints)


def test_bad_values_are_named(adata, prepared):
    adata.X, row = adata.X.toarray(), prepared.late.rows[3]
    adata.X[row, 10] = np.nan
    with pytest.raises(BibridgeError, match=f"'cell{row}'.*gene 'Monocyte0'.*NaN"):
        prepare_cells(adata, cell_recipe())
    adata.X[row, 10] = -1
    with pytest.raises(BibridgeError, match="negative values"):
        prepare_cells(adata, cell_recipe(expression="counts"))


@pytest.mark.parametrize("protocol", ["clean", "paper"])
@pytest.mark.parametrize(("clones", "genes"), [(1, 90), (3, 90), (20, 3)])
def test_small_inputs_shrink(protocol, clones, genes):
    data = prepare_cells(branching_cells(clones, genes), cell_recipe(components=64, protocol=protocol))
    assert data.late.codec.width <= min(genes, len(data.early) + len(data.late))
    assert data.training_data().train.take(np.arange(9)).x1.isfinite().all()


@pytest.mark.parametrize("settings", [{}, {"rep": "X_emb", "context_key": "well"}, {"protocol": "paper"}])
def test_saved_codecs_rebuild_the_same_data(original, tmp_path, settings, recwarn):
    data = prepare_cells(original, cell_recipe(test_share=0.3, **settings))
    codecs = load_codecs(json.loads(json.dumps(save_codecs(data.codecs, tmp_path))), tmp_path)
    again = prepare_cells(original, default_recipe(), codecs)
    assert [codec.fingerprint() for codec in codecs] == [codec.fingerprint() for codec in data.codecs]
    assert again.training_data().fingerprint == data.training_data().fingerprint
    assert np.array_equal(again.fixed_pairs().x1, data.fixed_pairs().x1)
    assert not [caught for caught in recwarn if "not the cells" in str(caught.message)]
    with pytest.raises(BibridgeError, match="not the cells and the split"):
        prepare_cells(original[:150], default_recipe(), codecs)


@pytest.mark.parametrize("trained", ["counts", "1e4", "log2", "two totals"])
def test_cells_logged_at_any_total_and_base_are_the_same_cells(original, adata, trained):
    totals = np.where(np.arange(adata.n_obs) % 3, 1e4, 3e3)[:, None]
    forms = {
        "counts": original.X,
        "1e4": logged(original),
        "per million": logged(original, 1e6),
        "log2": logged(original, 1e6) / np.log(2),
        "two totals": logged(original, totals),
        "not normalised": np.log1p(original.X.toarray()),
    }
    adata.X = forms[trained].astype(np.float32)
    data = prepare_cells(adata, cell_recipe(tidy=True))
    for matrix in forms.values():
        adata.X = matrix.astype(np.float32)
        assert np.allclose(data.late.codec.store(adata, data.late.rows), data.late.endpoints, atol=1e-3)


def test_logs_whose_totals_cannot_be_matched_are_refused(original):
    def subset(total):
        return anndata.AnnData(logged(original, total)[:, :50], original.obs, original.var[:50])

    data = prepare_cells(subset(1e4), cell_recipe())
    assert np.array_equal(data.late.codec.store(subset(1e4), data.late.rows), data.late.endpoints)
    with pytest.raises(
        BibridgeError, match=r"totals of about \d{3},\d{3}, and the training cells had \d,\d{3}"
    ):
        data.late.codec.store(subset(1e6))


def test_a_missing_gene_is_estimated_from_those_that_vary_with_it(original, prepared):
    codec, kept = prepared.late.codec, ~original.var_names.isin([f"Monocyte{n}" for n in range(6)])
    cells = original[original.obs.cell_type == "Monocyte"]
    cells = anndata.AnnData(logged(cells), cells.obs, cells.var)
    with pytest.warns(BibridgeWarning, match="what the other genes predict"):
        genes = codec.decode(codec.encode(cells[:, kept]))
    gap = cells.X[:, ~kept].mean() - logged(original)[:, ~kept].mean()
    assert genes[:, ~kept].mean() == pytest.approx(cells.X[:, ~kept].mean(), abs=0.3 * gap)

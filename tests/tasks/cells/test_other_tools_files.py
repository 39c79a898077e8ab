"""Files that Cell Ranger, scanpy and Seurat have worked on give what clean ones give, or a message."""

import anndata
import numpy as np
import pandas as pd
import pytest
from toy_cells import FATES, cell_recipe

from bibridge import BibridgeError, BibridgeWarning
from bibridge.tasks.cells.encoding import prepare_cells

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")


def late_codec(adata, **settings):
    return prepare_cells(adata, cell_recipe(**{"tidy": True} | settings)).late.codec


@pytest.fixture(scope="module")
def codec(original):
    return late_codec(original)


def z_scored(adata, centre=True):
    counts, scaled = adata.X.toarray(), adata.copy()
    logs = np.log1p(1e4 * counts / counts.sum(1, keepdims=True))
    scaled.X, scaled.var["std"] = (logs - centre * logs.mean(0)) / logs.std(0), logs.std(0)
    return scaled


@pytest.mark.parametrize("typed", [True, False])
def test_antibodies_are_neither_genes_nor_part_of_a_cells_total(original, codec, typed):
    tags = ["Monocyte0", "CD4"] if typed else ["CD8_TotalSeqB", "ADT-CD4"]
    var = pd.DataFrame(index=[*tags, *original.var_names])
    if typed:
        var["feature_types"] = ["Antibody Capture"] * 2 + ["Gene Expression"] * original.n_vars
    antibodies = np.random.default_rng(0).integers(5000, size=(original.n_obs, 2))
    both = anndata.AnnData(np.c_[antibodies, original.X.toarray()], original.obs, var)
    assert late_codec(both).fingerprint() == codec.fingerprint()
    assert np.allclose(codec.store(both), codec.store(original))
    with pytest.warns(BibridgeWarning, match="2 antibody"):
        assert tags[1] in late_codec(both, tidy=False).columns


@pytest.mark.parametrize("form", ["raw", "layer", "uncentred", "no X"])
def test_counts_beside_a_scaled_x_are_used(original, codec, form):
    scaled = z_scored(original, centre=form != "uncentred")
    if form == "raw":
        scaled.raw = original
        scaled = scaled[:, :20].copy()
    else:
        scaled.layers = {
            "scale.data": scaled.X,
            "spliced": 2 + original.X.toarray(),
            "RNA_counts": original.X,
        }
    if form == "no X":
        scaled.X = None
    assert late_codec(scaled).fingerprint() == codec.fingerprint()
    assert np.allclose(codec.store(scaled), codec.store(original))


def test_scaled_and_unscaled_cells_are_never_mixed_in_silence(original, codec):
    scaled = z_scored(original)
    with pytest.raises(BibridgeError, match="X is scaled.*--layer"):
        codec.store(scaled[scaled.obs.day == 2])
    with pytest.warns(BibridgeWarning, match="X is scaled"):
        from_scaled = late_codec(scaled)
    assert np.isfinite(from_scaled.store(scaled[:5])).all()
    with pytest.raises(BibridgeError, match="trained on scaled"):
        from_scaled.store(original)
    assert np.isfinite(from_scaled.store(original, expression="logged")).all()


def test_logs_that_were_put_back_or_corrected_are_not_taken_for_z_scores(original, codec):
    restored = z_scored(original, centre=False)
    restored.X = restored.X * restored.var["std"].to_numpy()
    assert np.allclose(codec.store(restored), codec.store(original), atol=1e-3)
    restored.X -= 0.001
    assert np.allclose(codec.store(restored), codec.store(original), atol=0.01)
    restored.X -= 2
    with pytest.raises(BibridgeError, match="negative values, unlike the training data"):
        codec.store(restored)
    with pytest.raises(
        BibridgeError, match="holds counts, and the model was trained on values that were transformed"
    ):
        late_codec(restored).store(original)


@pytest.mark.parametrize("word", ["NA", "n/a", "None"])
def test_a_missing_type_is_no_fate(adata, word):
    adata.obs["cell_type"] = np.where(np.arange(adata.n_obs) % 5, adata.obs.cell_type, word)
    with pytest.warns(BibridgeWarning, match=f"'{word}'.*no type"):
        assert late_codec(adata).label_names == FATES

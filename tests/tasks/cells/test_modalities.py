"""A MuData gives its modalities as two tables, and its genes as cells."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

import bibridge

pytestmark = [pytest.mark.usefixtures("no_loss_plots"), pytest.mark.filterwarnings("ignore::FutureWarning")]


@pytest.fixture(scope="module")
def path(original, tmp_path_factory):
    """The proteins lack some cells, and have the others in another order."""
    rna = anndata.AnnData(original.X, original.obs[["cell_type"]], original.var)
    order = np.random.default_rng(0).permutation(original.n_obs)[:400]
    names = pd.DataFrame(index=original.obs_names[order]), pd.DataFrame(index=["CD3", "CD14"])
    both = mudata.MuData({"rna": rna, "prot": anndata.AnnData(original.obsm["X_emb"][order], *names)})
    both.obs["day"] = original.obs.day
    both.write_h5mu(path := tmp_path_factory.mktemp("cite") / "cite.h5mu")
    return path


def test_modalities_are_paired_by_cell(path, original, tmp_path):
    small = {
        "network.width": 32,
        "network.depth": 1,
        "train.ema": 0.5,
        "train.warmup_steps": 2,
        "train.learning_rate": 0.02,
    }
    pipe = bibridge.train(path, tmp_path, source="rna", target="prot", steps=40, set=small)
    assert pipe.columns() == ["CD3", "CD14"] and pipe.columns(reverse=True) == list(original.var_names)
    for data in (path, mudata.read_h5mu(path), original):
        made = pipe.translate(data, steps=1)[:, 0]
        assert np.corrcoef(made[:, 0], original.obsm["X_emb"][:, 0])[0, 1] > 0.7


def test_the_genes_of_a_course_are_read_with_the_shared_annotations(path, original):
    facts = bibridge.inspect(path, set={"cells.components": 4})
    assert (facts["times"], facts["cell_space"]) == ("day 2 to 4 to 6", "4 components of 90 genes")
    unnamed = mudata.MuData({"a": original[:, :5].copy(), "b": original[:, 5:].copy()})
    with pytest.raises(bibridge.BibridgeError, match="modalities a, b.*--source and --target"):
        bibridge.inspect(unnamed, time_key="a:day")

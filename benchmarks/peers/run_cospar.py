"""CoSpar's fates (Wang et al. 2022), with its default settings, for every early cell. See cell_peers.py."""

import sys
import tempfile

import anndata
import cospar
import numpy as np
import pandas as pd
from scipy import sparse

given, out = sys.argv[1:]
adata = anndata.read_h5ad(given)
early, late = (str(day) for day in sorted(adata.obs.day.unique()))
cospar.settings.data_path = cospar.settings.figure_path = tempfile.mkdtemp(dir=".")
cells = cospar.pp.initialize_adata_object(
    # It asks for a matrix of genes, but maps by X_pca alone.
    anndata.AnnData(sparse.csr_matrix(adata.obsm["X_pca"])),
    time_info=adata.obs.day.astype(str).to_numpy(),
    state_info=adata.obs.cell_type.astype(str).to_numpy(),
    X_clone=sparse.csr_matrix(pd.get_dummies(adata.obs.clone).to_numpy(float)),
    X_pca=np.asarray(adata.obsm["X_pca"]),
    X_emb=np.asarray(adata.obsm["X_pca"][:, :2]),
)
mapped = cospar.tmap.infer_Tmap_from_multitime_clones(
    cells, clonal_time_points=[early, late], later_time_point=late, extend_Tmap_space=True
)
rows = mapped.obs_names.astype(int).to_numpy()
sources, targets = (rows[mapped.uns[f"Tmap_cell_id_{side}"]] for side in ("t1", "t2"))
types = pd.get_dummies(adata.obs.cell_type.iloc[targets].astype(str)).astype(float)
mass = pd.DataFrame(mapped.uns["transition_map"] @ types.to_numpy(), adata.obs_names[sources], types.columns)
# A cell that the map leaves empty gets the overall shares.
mass.div(mass.sum(axis=1), axis=0).fillna(types.mean()).to_csv(out)

"""moscot's fates (Klein et al. 2025), from one coupling that sees no clones. See cell_peers.py."""

import sys

import anndata
import numpy as np
import pandas as pd
from moscot.problems.time import TemporalProblem

given, out = sys.argv[1:]
adata = anndata.read_h5ad(given)
early, late = sorted(adata.obs.day.unique())
cells = anndata.AnnData(np.asarray(adata.obsm["X_pca"]), adata.obs, obsm={"X_pca": adata.obsm["X_pca"]})
problem = TemporalProblem(cells).prepare("day", joint_attr="X_pca").solve(epsilon=0.01)
plan = np.asarray(problem.solutions[early, late].transport_matrix)
types = pd.get_dummies(adata.obs.cell_type[adata.obs.day == late].astype(str)).astype(float)
mass = pd.DataFrame(plan @ types.to_numpy(), adata.obs_names[adata.obs.day == early], types.columns)
mass.div(mass.sum(axis=1), axis=0).to_csv(out)

"""Gives a file that `bibridge fates` wrote to the real scanpy and CellRank, and saves their plots.

It needs no bibridge, so it runs in an environment of their own:

    python -m venv scverse-env && scverse-env/bin/pip install scanpy cellrank
    scverse-env/bin/python benchmarks/scverse_handoff.py fates.h5ad PLOTS --label-key cell_type
"""

import argparse
from pathlib import Path

import cellrank
import matplotlib.pyplot as plt
import numpy as np
import scanpy

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("cells", type=Path)
parser.add_argument("plots", type=Path)
parser.add_argument("--label-key", required=True)
arguments = parser.parse_args()
arguments.plots.mkdir(parents=True, exist_ok=True)
plt.switch_backend("agg")


def save(name: str) -> None:
    plt.savefig(arguments.plots / f"{name}.png", dpi=70, bbox_inches="tight")
    plt.close("all")


adata = scanpy.read_h5ad(arguments.cells)
fates = adata.obsm["fate_probabilities"].dropna()
commonest = list(fates.mean().nlargest(4).index)
colours = [*(f"fate_{fate}" for fate in commonest), "likely_fate", "far_from_training"]
scanpy.pl.umap(adata, color=colours, ncols=3, show=False)
save("scanpy")

lineages = cellrank.Lineage.from_adata(adata)
assert list(lineages.names) == list(fates.columns)
cellrank.pl.circular_projection(adata, keys=arguments.label_key, lineages=commonest, legend_loc="right")
save("circular-projection")
cellrank.pl.aggregate_fate_probabilities(adata, mode="heatmap", cluster_key=arguments.label_key)
save("aggregate")

# CellRank's own fates, from the transition matrix alone, must be those that the file states.
kernel = cellrank.kernels.PrecomputedKernel(adata, obsp_key="T_fwd")
estimator = cellrank.estimators.GPCCA(kernel)
estimator.set_terminal_states(adata.obs.term_states_fwd.cat.remove_unused_categories())
estimator.compute_fate_probabilities(solver="direct", use_petsc=False, show_progress_bar=False)
theirs = estimator.fate_probabilities[adata.obs_names.get_indexer(fates.index), commonest].X
agreement = np.corrcoef(theirs.ravel(), fates[commonest].to_numpy().ravel())[0, 1]
print(f"CellRank's fate probabilities from T_fwd correlate with the stated ones at r = {agreement:.3f}.")
estimator.plot_fate_probabilities(states=commonest, same_plot=False)
save("cellrank-fates")

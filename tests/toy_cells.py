"""A simulated lineage: progenitors on day 2 that lean towards one of three fates, and their kin on days 4 and 6."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from bibridge.config.recipe import recipe_type

FATES = ["Erythroid", "Monocyte", "Neutrophil"]
KEYS = {"time_key": "day", "from_time": 2, "to_time": 6, "clone_key": "clone", "label_key": "cell_type"}
CLONES_ALONE = {"coupling": "clones", "all_cells": False}
MARKERS_PER_FATE = 10


def branching_cells(clones=120, genes=90, unbarcoded=30, loyalty=0.9, seed=0):
    """Sparse counts in shuffled rows, with obsm `X_emb` (2-D) and `X_clone`.

    obs has `day`, `clone` (missing without a barcode), `cell_type`, `well`, and `bias`: the fate that a
    descendant takes with probability `loyalty`, where otherwise it takes any. The genes Monocyte0 to
    Monocyte9 mark that fate, and likewise for the others.
    """
    rng = np.random.default_rng(seed)
    cells = []
    for clone in range(clones):
        bias = rng.integers(len(FATES))
        for day, count in ((2, rng.integers(1, 3)), (4, 1), (6, rng.integers(3, 8))):
            fates = [bias if day == 2 or rng.random() < loyalty else rng.integers(3) for _ in range(count)]
            cells += [(clone, day, bias, fate) for fate in fates]
    cells += [(-1, rng.choice([2, 6]), bias, bias) for bias in rng.integers(3, size=unbarcoded)]
    clone, day, bias, fate = rng.permutation(np.array(cells)).T

    maturity = day / 6
    angle = 2 * np.pi * fate / len(FATES)
    position = 10 * maturity[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    marks = np.arange(genes) // MARKERS_PER_FATE
    rates = rng.uniform(0.5, 4, genes) * np.exp(3 * maturity[:, None] * (marks == fate[:, None]))
    counts = rng.poisson(rates * rng.uniform(0.7, 1.4, (len(day), 1)))
    names = [f"{FATES[m]}{n % MARKERS_PER_FATE}" if m < 3 else f"Gene{n}" for n, m in enumerate(marks)]
    obs = pd.DataFrame(
        {
            "day": day,
            "clone": pd.Categorical([f"c{n}" if n >= 0 else None for n in clone]),
            "cell_type": pd.Categorical(np.where(day == 6, np.array(FATES)[fate], "Progenitor")),
            "well": 1 + clone % 2,
            "bias": pd.Categorical(np.array(FATES)[bias]),
        },
        index=[f"cell{n}" for n in range(len(day))],
    )
    obsm = {
        "X_emb": position + rng.normal(0, 0.6, position.shape),
        "X_clone": sparse.csr_matrix(clone[:, None] == np.arange(clones)),
    }
    return anndata.AnnData(
        sparse.csr_matrix(counts, dtype=np.float32), obs, pd.DataFrame(index=names), obsm=obsm
    )


def cell_recipe(**settings):
    """The recipe for the clones of `branching_cells` alone, with some of its cell settings changed."""
    return recipe_type()(cells=KEYS | CLONES_ALONE | {"components": 8} | settings)

"""Fate prediction on LARRY from day 2 to day 6, on X_spring, by five-fold cross-validation over clones.

One model learns from all three days. The bars: bias r >= 0.48, bias AUROC >= 0.77 and Brier <= 0.47.
Models are kept in --work, so a second run only samples.
Data and published predictions: Weinreb et al. 2020.
"""

import argparse
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

import bibridge
from bibridge.runtime.allocator import keep_freed_memory

FOLDS, NEIGHBOURS, RESAMPLES = 5, 30, 1000
KEYS = {"time_key": "day", "times": "all", "clone_key": "clone", "label_key": "cell_type"}
PUBLISHED = {"smoothed": "Smoothed clones", "FateID": "FateID", "PBA": "PBA", "WOT": "Waddington-OT"}
# Only its scores are published, not its predictions, so it has no interval.
PRESCIENT = ["PRESCIENT with growth (published)", "0.399", "0.725", ""]


def clone_shares(adata: anndata.AnnData) -> pd.DataFrame:
    """For each day-2 cell whose clone was seen on day 6: that clone's share of each type. Indexed by row."""
    obs = adata.obs.reset_index(drop=True)
    late = obs[(obs.day == 6) & obs.clone.notna()]
    shares = pd.crosstab(late.clone.astype(str), late.cell_type.astype(str), normalize="index")
    early = obs[(obs.day == 2) & obs.clone.notna() & obs.clone.astype(str).isin(shares.index)]
    return shares.loc[early.clone.astype(str)].set_axis(early.index)


def bias(probabilities: pd.DataFrame) -> np.ndarray:
    neutrophil, monocyte = probabilities.Neutrophil, probabilities.Monocyte
    return ((neutrophil + 0.005) / (neutrophil + monocyte + 0.01)).to_numpy()


def with_interval(statistic, clones: np.ndarray) -> tuple[float, str]:
    """`statistic` of some rows, with a 95% interval from resampling whole clones."""
    members = [np.flatnonzero(clones == clone) for clone in np.unique(clones)]
    chance = np.random.default_rng(0)
    draws = (chance.integers(len(members), size=len(members)) for _ in range(RESAMPLES))
    low, high = np.quantile(
        [statistic(np.concatenate([members[i] for i in draw])) for draw in draws], [0.025, 0.975]
    )
    value = statistic(np.arange(len(clones)))
    return value, f"{value:.3f} [{low:.3f}, {high:.3f}]"


def bias_scores(predicted: np.ndarray, observed: np.ndarray, clones: np.ndarray) -> list[tuple[float, str]]:
    return [
        with_interval(lambda rows: stats.pearsonr(predicted[rows], observed[rows]).statistic, clones),
        with_interval(lambda rows: roc_auc_score(observed[rows] > 0.5, predicted[rows]), clones),
    ]


def predict_fold(adata, shares, held_out, scored, folder, arguments) -> dict[str, pd.DataFrame]:
    """Each method's probabilities for the rows `scored`, learned without the cells `held_out`."""
    adata.obs["split"] = np.where(held_out, "test", "train")
    pipe = bibridge.train(adata, folder, rep="X_spring", steps=arguments.steps, set=arguments.set, **KEYS)
    bridge = pipe.fates(adata[scored]).set_axis(scored).reindex(columns=shares.columns, fill_value=0.0)
    known, places = shares[~held_out[shares.index]], np.asarray(adata.obsm["X_spring"])
    nearest = KDTree(places[known.index]).query(places[scored], NEIGHBOURS)[1]
    return {
        "bibridge": bridge,
        f"{NEIGHBOURS} nearest progenitors": pd.DataFrame(
            known.to_numpy()[nearest].mean(1), scored, shares.columns
        ),
        "Overall shares": pd.DataFrame([known.mean()] * len(scored), scored),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=Path, default=Path("../shared/data/cells"))
    parser.add_argument("--work", type=Path, default=Path("runs/larry-fates"))
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    adata = anndata.read_h5ad(arguments.cells / "larry_full_spring2d.h5ad")
    published = pd.read_csv(arguments.cells / "larry_neutrophil_bias.csv").set_index("row")
    clones, shares = adata.obs.clone_index.to_numpy(), clone_shares(adata)
    folds = np.where(adata.obs.clone.notna(), clones % FOLDS, -1)
    scored = shares.index.union(published.index).to_numpy()
    assert (folds[scored] >= 0).all()
    by_fold = [
        predict_fold(
            adata, shares, folds == fold, scored[folds[scored] == fold], arguments.work / str(fold), arguments
        )
        for fold in range(FOLDS)
    ]

    observed, table, values = published.observed_neutrophil_bias.to_numpy(), [], {}
    for method in by_fold[0]:
        predicted = pd.concat([fold[method] for fold in by_fold])
        errors = np.square(predicted.loc[shares.index] - shares).sum(axis=1).to_numpy()
        scores = bias_scores(bias(predicted.loc[published.index]), observed, clones[published.index])
        scores.append(with_interval(lambda rows, errors=errors: errors[rows].mean(), clones[shares.index]))
        values[method] = [value for value, _ in scores]
        table.append([method, *(text for _, text in scores)])
    for column, method in PUBLISHED.items():
        scores = bias_scores(published[f"published_{column}"].to_numpy(), observed, clones[published.index])
        table.append([f"{method} (published)", *(text for _, text in scores), ""])

    print(f"Bias of {len(published)} cells; Brier score of {len(shares):,}. 95% intervals over clones.")
    print(
        pd.DataFrame([*table, PRESCIENT], columns=["Method", "Bias r", "Bias AUROC", "Brier"]).to_string(
            index=False
        )
    )
    correlation, auroc, brier = values["bibridge"]
    return int(correlation < 0.48 or auroc < 0.77 or brier > 0.47)


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main())

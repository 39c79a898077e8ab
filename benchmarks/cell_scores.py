"""The default recipe on real cells: a day left out, few clones, a perturbation, and barcodes that mean nothing.

    python benchmarks/cell_scores.py [middle-day few-clones perturbation false-barcodes] [--set KEY=VALUE]

docs/cell-results.md defines the scores. Models are kept in --work, so a second run only samples.
Data: Burkhardt et al. 2022, Weinreb et al. 2020 and Kang et al. 2018.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import anndata
import numpy as np
from cell_peers import few_clones_and_answers
from scipy.spatial.distance import cdist, pdist

import bibridge
from bibridge.runtime.allocator import keep_freed_memory

CELLS_COMPARED, CHANGED_GENES, UNSEEN_TYPE = 3000, 100, "CD14 Mono"


class Figure(NamedTuple):
    name: str
    value: float
    at_least: float = -np.inf
    at_most: float = np.inf

    @property
    def missed(self) -> bool:
        return not bool(self.at_least <= self.value <= self.at_most)


def read(name: str) -> anndata.AnnData:
    return anndata.read_h5ad(arguments.cells / f"{name}.h5ad")


def train(adata: anndata.AnnData, name: str, **keys) -> bibridge.Pipeline:
    began = time.process_time()
    budget = {"steps": arguments.steps, "set": arguments.set, "seed": arguments.seed}
    pipe = bibridge.train(adata, arguments.work / name, **budget, **keys)
    print(f"{name}: trained in {time.process_time() - began:.0f} CPU seconds")
    return pipe


def half_energy_distance(made: np.ndarray, real: np.ndarray) -> float:
    made, real = (np.random.default_rng(0).permutation(cells)[:CELLS_COMPARED] for cells in (made, real))
    return cdist(made, real).mean() - (pdist(made).mean() + pdist(real).mean()) / 2


def middle_day() -> Iterator[Figure]:
    adata, scores = read("cite_hspc_50pc"), []
    for day in (3, 4):
        pipe = train(adata[adata.obs.day != day].copy(), f"cite-without-{day}", rep="X_pca", times="all")
        before, real = (adata[adata.obs.day == each] for each in (day - 1, day))
        made = pipe.translate(before, from_time=day - 1, to_time=day)[:, 0]
        scores.append([half_energy_distance(x, real.obsm["X_pca"]) for x in (made, before.obsm["X_pca"])])
        yield Figure(f"Day {day}", scores[-1][0])
        after = next(each for each in (4, 7) if each > day)
        made, later = pipe.translate(real, from_time=day, to_time=after)[:, 0], adata[adata.obs.day == after]
        for name, cells in (("bibridge", made), ("no change", real.obsm["X_pca"])):
            distance = half_energy_distance(cells, later.obsm["X_pca"])
            yield Figure(f"From the unseen day {day} to day {after}, {name}", distance)
    yield Figure("Middle-day score", np.mean(scores, 0)[0], at_most=2.15)
    yield Figure("Middle-day score of no change", np.mean(scores, 0)[1])


def few_clones() -> Iterator[Figure]:
    adata, answers = few_clones_and_answers(read("larry_50pc_9404"))
    pipe = train(adata, "few-clones", rep="X_pca")
    fates = pipe.fates(adata[answers.index])
    errors = fates.reindex(columns=answers.columns, fill_value=0.0) - answers
    yield Figure("Few-clone Brier score", np.square(errors).sum(axis=1).mean(), at_most=0.355)
    yield Figure("Fates named", fates.shape[1], at_least=adata.obs.cell_type[adata.obs.day == 4].nunique())
    own = bibridge.evaluate(adata, model=pipe)["results"][0]["scores"]
    yield Figure("Told apart", own["told_apart"]["value"], at_most=0.70)
    yield Figure("Copying", own["copying"]["value"], at_most=0.55)


def logged(adata: anndata.AnnData, genes: list[str]) -> np.ndarray:
    totals = np.asarray(adata.X.sum(1)).reshape(-1, 1)
    return np.log1p(adata[:, genes].X.toarray() / totals * 1e4)


def perturbation() -> Iterator[Figure]:
    adata = read("kang_ifnb_2800")
    unseen, treated = adata.obs.cell_type == UNSEEN_TYPE, adata.obs.condition == "STIM"
    keys = {"time_key": "condition", "from_time": "CTRL", "to_time": "STIM", "within": "cell_type"}
    for name, left_out in (("never seen", unseen), ("seen untreated", unseen & treated)):
        pipe = train(adata[~left_out].copy(), f"kang-{name.replace(' ', '-')}", **keys)
        before, after, others_before, others_after = (
            logged(adata[rows], pipe.columns()).mean(0)
            for rows in (unseen & ~treated, unseen & treated, ~unseen & ~treated, ~unseen & treated)
        )
        changed = np.argsort(-np.abs(after - before))[:CHANGED_GENES]
        made = pipe.translate(adata[unseen & ~treated], count=4).mean((0, 1))
        shifted = before + others_after - others_before
        for method, means, bar in (("bibridge", made, 0.70), ("mean shift", shifted, -np.inf)):
            r = np.corrcoef(means[changed], after[changed])[0, 1]
            explained = 1 - np.square(means - after)[changed].mean() / after[changed].var()
            yield Figure(f"{UNSEEN_TYPE} {name}: squared correlation, {method}", r**2, at_least=bar)
            yield Figure(f"{UNSEEN_TYPE} {name}: variance explained, {method}", explained)
        counts = pipe.translate(adata[unseen & ~treated], counts=True)[:, 0]
        real = adata[unseen & treated, pipe.columns()].X.toarray()
        zeros = (real == 0).mean()
        yield Figure("Share of zeros", (counts == 0).mean(), zeros - 0.05, zeros + 0.05)
        spreads = [np.log1p(cells).std(0) for cells in (counts, real)]
        yield Figure(
            "Median spread of a gene, over the real one", np.median(spreads[0] / spreads[1].clip(1e-6))
        )


def false_barcodes() -> Iterator[Figure]:
    adata = read("larry_50pc_9404")
    adata.obs["shuffled"] = adata.obs.clone.groupby(adata.obs.day).transform(
        lambda clones: np.random.default_rng(0).permutation(clones)
    )
    for key in ("clone", "shuffled", "droplet_barcode_pair"):
        verdict = bibridge.inspect(adata, rep="X_pca", clone_key=key)["barcodes"]
        print(f"The barcodes in {key} {verdict}")
        wanted = float(key != "clone")
        yield Figure(f"Said to add nothing: {key}", verdict.startswith("add nothing"), wanted, wanted)


PARTS = {
    part.__name__.replace("_", "-"): part for part in (middle_day, few_clones, perturbation, false_barcodes)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--cells", type=Path, default=Path("../shared/data/cells"))
    parser.add_argument("--work", type=Path, default=Path("runs/cell-scores"))
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    keep_freed_memory()
    missed = False
    for figure in (figure for part in arguments.parts for figure in PARTS[part]()):
        print(f"{figure.name}: {figure.value:.3f}" + " MISSES ITS BAR" * figure.missed, flush=True)
        missed |= figure.missed
    sys.exit(missed)

"""The default recipe on real cells: times left out, few clones, a perturbation, and barcodes that mean nothing.

    python benchmarks/cell_scores.py [middle-day inner-times few-clones perturbation false-barcodes] [--set KEY=VALUE]

docs/cell-results.md defines the scores. Models are kept in --work, so a second run only samples.
Data: Burkhardt et al. 2022, Semrau et al. 2017, Moon et al. 2019, Weinreb et al. 2020 and Kang et al. 2018.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import anndata
import numpy as np
import ot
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


class Run(argparse.Namespace):
    def read(self, name: str) -> anndata.AnnData:
        return anndata.read_h5ad(self.cells / f"{name}.h5ad")

    def train(self, adata: anndata.AnnData, name: str, **keys) -> bibridge.Pipeline:
        began = time.process_time()
        pipe = bibridge.train(adata, self.work / name, steps=self.steps, set=self.set, seed=self.seed, **keys)
        print(f"{name}: trained in {time.process_time() - began:.0f} CPU seconds")
        return pipe


def energy_distance(made: np.ndarray, real: np.ndarray) -> float:
    made, real = (np.random.default_rng(0).permutation(cells)[:CELLS_COMPARED] for cells in (made, real))
    return 2 * cdist(made, real).mean() - pdist(made).mean() - pdist(real).mean()


def half_energy_distance(made: np.ndarray, real: np.ndarray) -> float:
    return energy_distance(made, real) / 2


def inner_times(run: Run) -> Iterator[Figure]:
    """Counts are compared as log1p, which is also where their straight lines run."""
    for name, key, rep in (("semrau_ra_41genes", "hour", None), ("eb_moon_100pc", "day", "X_pca")):
        adata, scores = run.read(name), []
        values = adata.obsm[rep] if rep else np.log1p(adata.to_df().to_numpy(float))
        own = adata.obs[key].to_numpy(float)
        times = np.unique(own)
        for before, left_out, after in zip(times, times[1:], times[2:], strict=False):
            pipe = run.train(
                adata[own != left_out].copy(), f"{name}-without-{left_out:g}", time_key=key, rep=rep
            )
            made = pipe.translate(adata, from_time=before, to_time=left_out, counts=not rep, count=4)
            made = made.reshape(-1, values.shape[1])
            x0, x1, real = (values[own == each] for each in (before, after, left_out))
            plan = ot.emd([], [], ot.dist(x0.astype(float), x1.astype(float))).ravel()
            starts, ends = np.divmod(
                np.random.default_rng(0).choice(plan.size, len(made), p=plan / plan.sum()), len(x1)
            )
            lines = x0[starts] + (left_out - before) / (after - before) * (x1[ends] - x0[starts])
            scores.append(
                [energy_distance(cells, real) for cells in (made if rep else np.log1p(made), lines)]
            )
            yield Figure(f"{key} {left_out:g}, where straight lines score {scores[-1][1]:.3f}", scores[-1][0])
        ours, lines = np.mean(scores, 0)
        yield Figure(f"{name}: straight lines", lines)
        yield Figure(f"{name}: bibridge", ours, at_most=lines)


def middle_day(run: Run) -> Iterator[Figure]:
    adata, scores = run.read("cite_hspc_50pc"), []
    for day in (3, 4):
        pipe = run.train(adata[adata.obs.day != day].copy(), f"cite-without-{day}", rep="X_pca", times="all")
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


def few_clones(run: Run) -> Iterator[Figure]:
    adata, answers = few_clones_and_answers(run.read("larry_50pc_9404"))
    pipe = run.train(adata, "few-clones", rep="X_pca")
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


def perturbation(run: Run) -> Iterator[Figure]:
    adata = run.read("kang_ifnb_2800")
    unseen, treated = adata.obs.cell_type == UNSEEN_TYPE, adata.obs.condition == "STIM"
    keys = {"condition_key": "condition", "control": "CTRL", "within": "cell_type"}
    for name, left_out in (("never seen", unseen), ("seen untreated", unseen & treated)):
        pipe = run.train(adata[~left_out].copy(), f"kang-{name.replace(' ', '-')}", **keys)
        before, after, others_before, others_after = (
            logged(adata[rows], pipe.columns()).mean(0)
            for rows in (unseen & ~treated, unseen & treated, ~unseen & ~treated, ~unseen & treated)
        )
        changed = np.argsort(-np.abs(after - before))[:CHANGED_GENES]
        made = pipe.translate(adata[unseen & ~treated], count=4, smooth=True).mean((0, 1))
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


def false_barcodes(run: Run) -> Iterator[Figure]:
    adata = run.read("larry_50pc_9404")
    adata.obs["shuffled"] = adata.obs.clone.groupby(adata.obs.day).transform(
        lambda clones: np.random.default_rng(0).permutation(clones)
    )
    for key in ("clone", "shuffled", "droplet_barcode_pair"):
        verdict = bibridge.inspect(adata, rep="X_pca", clone_key=key)["barcodes"]
        print(f"The barcodes in {key} {verdict}")
        wanted = float(key != "clone")
        yield Figure(f"Said to add nothing: {key}", verdict.startswith("add nothing"), wanted, wanted)


def main(about: str, jobs: list[Callable[[Run], Iterator[Figure]]]) -> None:
    parts = {job.__name__.replace("_", "-"): job for job in jobs}
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--cells", type=Path, default=Path("../shared/data/cells"))
    parser.add_argument("--work", type=Path, default=Path("runs/cell-scores"))
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--peer", type=float, metavar="SECONDS", help="train a peer this long, where there is one"
    )
    run, missed = parser.parse_args(namespace=Run()), False
    keep_freed_memory()
    for figure in (figure for part in run.parts for figure in parts[part](run)):
        print(f"{figure.name}: {figure.value:.3f}" + " MISSES ITS BAR" * figure.missed, flush=True)
        missed |= figure.missed
    sys.exit(missed)


if __name__ == "__main__":
    main(__doc__, [middle_day, inner_times, few_clones, perturbation, false_barcodes])

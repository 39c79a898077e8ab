"""One model of many conditions: groups that it never saw, knock-outs, a dose left out, and 200 conditions.

    python benchmarks/cell_screens.py [unseen-groups knock-outs dose many] [--peer SECONDS]

docs/results.md defines the scores. `--peer` needs `pip install --no-deps torchcfm`. Give its flow
matching the CPU seconds that bibridge took. Data: Bodenmiller et al. 2012 and Papalexi et al. 2021.
"""

import resource
import sys
import time
from collections.abc import Callable, Iterator

import anndata
import numpy as np
import pandas as pd
import torch
from cell_scores import Figure, Run, energy_distance, main
from scipy import sparse

import bibridge

UNSEEN = [("cd4+", "PMA/Ionomycin"), ("nk", "vanadate"), ("cd8+", "BCR/FcR-XL")]
STRONG = ("IFNGR1", "IFNGR2", "JAK2", "STAT1")
BATCH, EULER_STEPS = 256, 50


def unseen_groups(run: Run) -> Iterator[Figure]:
    adata = run.read("bodenmiller_cytof")
    obs, values = adata.obs, np.asarray(adata.X, np.float32)
    hidden = np.any([(obs.cell_type == kind) & (obs.condition == name) for kind, name in UNSEEN], 0)
    keys = {"condition_key": "condition", "control": "reference", "within": "cell_type"}
    pipe = run.train(adata[~hidden].copy(), "bodenmiller", **keys)

    def controls(kind: str) -> np.ndarray:
        return ((obs.cell_type == kind) & (obs.condition == "reference")).to_numpy()

    def shifted(kind: str, name: str) -> np.ndarray:
        before, after = (
            values[(obs.cell_type != kind) & (obs.condition == c) & ~hidden] for c in ("reference", name)
        )
        return values[controls(kind)] + after.mean(0) - before.mean(0)

    methods = {
        "no change": lambda kind, _: values[controls(kind)],
        "mean shift": shifted,
        "bibridge": lambda kind, name: pipe.translate(adata[controls(kind)], to=name)[:, 0],
    }
    if run.peer:
        flow = torchcfm_flow(values[~hidden], obs[~hidden], run.peer)
        methods["torchcfm"] = lambda kind, name: flow(values[controls(kind)], name)
    means = {}
    for method, predict in methods.items():
        scores = [
            energy_distance(predict(kind, name), values[(obs.cell_type == kind) & (obs.condition == name)])
            for kind, name in UNSEEN
        ]
        means[method] = np.mean(scores)
        yield Figure(f"{method} ({', '.join(f'{score:.3f}' for score in scores)})", means[method])
    yield Figure("bibridge over the mean shift", means["bibridge"] / means["mean shift"], at_most=0.7)


def torchcfm_flow(
    values: np.ndarray, obs: pd.DataFrame, seconds: float
) -> Callable[[np.ndarray, str], np.ndarray]:
    """Its own MLP, told a one-hot of the condition, on exact OT batches within one type and condition."""
    from torchcfm import ExactOptimalTransportConditionalFlowMatcher
    from torchcfm.models import MLP

    torch.manual_seed(0)
    np.random.seed(0)
    centre, scale, names = (
        values.mean(0),
        values.var(0).mean() ** 0.5,
        sorted(set(obs.condition) - {"reference"}),
    )
    groups = obs.groupby(["cell_type", "condition"], observed=True).indices
    cells = {key: torch.from_numpy((values[rows] - centre) / scale) for key, rows in groups.items()}
    blocks = [key for key in cells if key[1] in names and (key[0], "reference") in cells]
    sizes, width = np.array([len(cells[key]) for key in blocks]), values.shape[1]
    net = MLP(width + len(names), width, w=256, time_varying=True)
    matcher, optimiser = (
        ExactOptimalTransportConditionalFlowMatcher(0.1),
        torch.optim.Adam(net.parameters(), fused=True),
    )

    def told(state: torch.Tensor, t: torch.Tensor, name: str) -> torch.Tensor:
        return torch.cat(
            [state, torch.eye(len(names))[names.index(name)].expand(len(state), -1), t[:, None]], 1
        )

    began = time.process_time()
    while (spent := (time.process_time() - began) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = 1e-3 * (1 - spent)
        optimiser.zero_grad()
        for block in np.random.choice(len(blocks), 4, p=sizes / sizes.sum()):
            kind, name = blocks[block]
            ends = [
                own[torch.randint(len(own), (BATCH // 4,))]
                for own in (cells[kind, "reference"], cells[kind, name])
            ]
            t, state, velocity = matcher.sample_location_and_conditional_flow(*ends)
            (net(told(state, t, name)) - velocity).square().mean().backward()
        optimiser.step()

    @torch.no_grad()
    def translate(controls: np.ndarray, name: str) -> np.ndarray:
        state = torch.from_numpy((controls - centre) / scale)
        for step in range(EULER_STEPS):
            state = (
                state
                + net(told(state, torch.full((len(state),), (step + 0.5) / EULER_STEPS), name)) / EULER_STEPS
            )
        return state.numpy() * scale + centre

    return translate


def knock_outs(run: Run) -> Iterator[Figure]:
    adata = run.read("papalexi_eccite")
    pipe = run.train(adata, "papalexi", condition_key="perturbation", within="replicate")
    report = bibridge.evaluate(adata, model=pipe, out=run.work / "papalexi-report")
    found = [row["name"] for row in report["conditions"] if row["has_effect"]]
    yield Figure(
        f"Strong knock-outs among {', '.join(found)}", len(set(STRONG) & set(found)), at_least=len(STRONG)
    )
    for result in report["results"]:
        yield Figure(f"Energy distance, {result['name']}", result["scores"]["energy_distance"]["value"])
    controls, claims = adata[adata.obs.perturbation == "control"].copy(), 0
    for seed in range(5):
        controls.obs["half"] = np.random.default_rng(seed).choice(["control", "other"], controls.n_obs)
        pipe = bibridge.train(controls, run.work / f"halves-{seed}", condition_key="half", steps=2)
        claims += bibridge.evaluate(controls, model=pipe)["conditions"][0]["has_effect"]
    yield Figure("Effects claimed in five random halvings of the controls", claims, at_most=0)


def simulated_screen(effects: np.ndarray, names: list[str], cells: int) -> anndata.AnnData:
    """Poisson counts, where `effects` (names, genes) are log fold changes."""
    random = np.random.default_rng(0)
    base = random.gamma(1, 1, effects.shape[1]) + 0.1
    counts = [
        sparse.csr_matrix(
            random.poisson(base * np.exp(own) * random.lognormal(0, 0.3, (cells, 1))), dtype=np.float32
        )
        for own in effects
    ]
    return anndata.AnnData(
        sparse.vstack(counts), pd.DataFrame({"drug": np.repeat(names, cells)}).rename(index=str)
    )


def dose(run: Run) -> Iterator[Figure]:
    doses, left_out = np.array([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]), 4
    names = ["control", *(f"{each:g} uM" for each in doses[1:])]
    effect = np.r_[np.random.default_rng(1).normal(0, 1.5, 30), np.zeros(170)]
    adata = simulated_screen(np.outer(doses / (doses + 0.3), effect), names, 400)
    features = pd.DataFrame({"dose": doses}, names)
    pipe = run.train(
        adata[adata.obs.drug != names[left_out]].copy(),
        "dose",
        condition_key="drug",
        condition_features=features,
    )
    counts = adata[:, pipe.columns()].X.toarray()
    logs = [np.log1p(1e4 * own / own.sum(1, keepdims=True)) for own in np.split(counts, len(names))]
    nearest = min(energy_distance(logs[left_out + side], logs[left_out]) for side in (-1, 1))
    yield Figure("The nearer of the neighbouring doses", nearest)
    yield Figure(
        "bibridge",
        energy_distance(pipe.translate(adata, to=names[left_out])[:, 0], logs[left_out]),
        at_most=nearest,
    )


def many(run: Run) -> Iterator[Figure]:
    """Run it alone, since the peak is that of the whole process. A step costs the same for any number of cells."""
    seconds = {}
    for count in (50, 200):
        random = np.random.default_rng(0)
        effects = random.normal(size=(count + 1, 2000)) * (random.random((count + 1, 2000)) < 0.02) - 1
        adata, began = (
            simulated_screen(effects, ["control", *map(str, range(count))], 500),
            time.process_time(),
        )
        bibridge.train(adata, run.work / f"many-{count}", condition_key="drug", steps=100)
        seconds[count] = time.process_time() - began
        yield Figure(f"CPU seconds for {count} conditions and 100 steps", seconds[count])
    yield Figure("Time for four times the cells, as a ratio", seconds[200] / seconds[50], at_most=4)
    peak = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )
    yield Figure("Peak GB", peak, at_most=4)


if __name__ == "__main__":
    main(__doc__, [unseen_groups, knock_outs, dose, many])

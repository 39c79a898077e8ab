"""Writing fates, and what follows from them, into a copy of the cells."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from scipy import special

from bibridge.core.direction import Direction
from bibridge.data.anndata_writing import least_size, storable_names, write_annotated
from bibridge.evaluation.similarity import nearest_rows
from bibridge.modalities.cell.embedding_space import EmbeddingSpace
from bibridge.modalities.cell.obs import read_categories
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, import_extra, some_of, warn
from bibridge.runtime.files import atomic, require_folder, require_free, require_room
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.download import open_cells
from bibridge.tasks.cells.fates.genes import FateGenes
from bibridge.tasks.cells.fates.handoff import Transitions, among_nearest, cellrank_slots, fate_colours
from bibridge.tasks.cells.fates.plots import PLOT_FILES, Embedding, require_basis, write_plots
from bibridge.tasks.cells.fates.probabilities import Fates, sample_fates
from bibridge.tasks.cells.fates.query import FateQuery, Placed
from bibridge.tasks.cells.fates.slots import Slots, store_slots
from bibridge.tasks.cells.trajectories import Trajectory

_NOISY_SHARE = 0.25


def annotated_copy(
    cells: Any,
    trajectory: Trajectory,
    every_time: bool,
    sampling: Sampling,
    count: int,
    *,
    out: str | Path | None,
    plots: str | Path | None,
    state_key: str | None,
    basis: str | None,
    expression: Literal["auto", "counts", "logged"],
    layer: str | None,
    overwrite: bool,
) -> Any:
    """`bibridge.annotate_fates` documents the arguments."""
    out, plots = (None if path is None else Path(path).expanduser() for path in (out, plots))
    if out is not None and out.suffix.lower() != ".h5ad":
        raise BibridgeError(f"The annotated cells are AnnData, so --out must end in .h5ad, unlike {out}.")
    for path in [*filter(None, [out]), *(plots / name for name in PLOT_FILES if plots)]:
        require_free(path, overwrite)
    if plots is not None:
        require_folder(plots)
    elif basis is not None:
        raise BibridgeError("--basis is the embedding for the plots. Add --plots FOLDER, or leave it out.")
    adata = open_cells(cells)
    if adata is cells:
        adata = cells.to_memory(copy=True) if cells.isbacked else cells.copy()
    require_basis(adata, basis)
    if out is not None:
        require_room(out, least_size(adata))
    if state_key is not None:
        read_categories(adata, state_key, "--state-key")

    query = FateQuery.of(adata, trajectory, every_time, expression, layer)
    targets = query.encoded(query.target_rows, trajectory.target.title)
    remaining = np.setdiff1d(np.arange(adata.n_obs), np.r_[query.rows, query.target_rows])
    others, transitions = query.encoded(remaining, "other times"), Transitions(query.rows, *targets)
    embedding = None if plots is None else Embedding.of(adata, trajectory.source, basis, query.reading)
    starts = ", ".join(way.source.title for way, _ in query.cohorts)
    say(f"Sampling {count} cells of {trajectory.target.title} for each of {len(query.rows):,} of {starts}.")
    fates = _with_storable_names(sample_fates(query.cohorts, sampling, count, transitions.note))

    reverse, types = trajectory.direction is Direction.REVERSE, _observed_types(query, fates, targets)
    slots = _summaries(query, fates, state_key, "progenitor" if reverse else "fate")
    slots |= _for_cellrank(query, fates, transitions, targets, types, others)
    genes = None if reverse else FateGenes.of(query, fates, targets, types)
    slots |= _progenitor_states(query, fates, targets) if reverse else genes.slots() if genes else {}
    store_slots(adata, slots)
    _say_noise(query, fates)

    if out is not None:
        with atomic(out) as scratch:
            write_annotated(adata, scratch)
    if plots is not None and embedding is not None:
        write_plots(plots, embedding, sampling, query, fates, targets[1], genes)
    return adata


def _with_storable_names(fates: Fates) -> Fates:
    names = storable_names(fates.names)
    if changed := [f"{old} is {new}" for old, new in zip(fates.names, names, strict=True) if old != new]:
        warn(f"Some types cannot be the names of columns in an .h5ad file, so {some_of(changed)}.")
    return replace(fates, names=names)


def _observed_types(query: FateQuery, fates: Fates, targets: Placed) -> np.ndarray:
    """(real cells of the target's time, fates): a cell's own label, or else what the classifier makes of it."""
    types = query.trajectory.target.population.probabilities(torch.from_numpy(targets[1])).double().numpy()
    labels = query.target_labels[: len(targets[0])]
    known = (labels >= 0) & (labels < len(fates.names))
    types[known] = np.eye(len(fates.names))[labels[known]]
    return types


def _summaries(query: FateQuery, fates: Fates, state_key: str | None, noun: str) -> Slots:
    adata, rows, codec = query.adata, query.rows, query.trajectory.source
    frame, likeliest = query.frame(fates.probabilities, fates.names), np.full(adata.n_obs, -1)
    distances = np.full(adata.n_obs, np.nan)
    likeliest[rows], distances[rows] = fates.probabilities.argmax(1), query.distances
    states = np.full(len(rows), "all cells", dtype=object)
    if state_key := state_key or (codec.label_key if codec.label_key in adata.obs else None):
        ids, names = read_categories(adata, state_key, "--state-key").of(rows)
        states = np.array([*names, "no label"], dtype=object)[ids]
    # The entropy's column keeps its name, even beside a type that is called entropy.
    columns = storable_names([f"{noun}_{name}" for name in ("entropy", *fates.names)])
    values = [special.entr(frame.to_numpy()).sum(1) / np.log(2), *frame.to_numpy().T]
    return {
        ("obsm", f"{noun}_probabilities"): frame,
        ("obsm", f"{noun}_standard_errors"): query.frame(fates.errors, fates.names),
        **{("obs", column): value for column, value in zip(columns, values, strict=True)},
        ("obs", f"likely_{noun}"): import_extra("pandas", "cells").Categorical.from_codes(
            likeliest, fates.names
        ),
        ("uns", f"likely_{noun}_colors"): fate_colours(adata, query.trajectory.target, len(fates.names)),
        ("obs", "distance_from_training"): distances,
        ("obs", "far_from_training"): distances > 1,
        ("uns", f"state_to_{noun}"): frame.iloc[rows].groupby(states).mean(),
    }


def _for_cellrank(
    query: FateQuery,
    fates: Fates,
    transitions: Transitions,
    targets: Placed,
    types: np.ndarray,
    others: Placed,
) -> Slots:
    """Its plots take no gaps, so cells of other times go by their nearest cells that do have a fate or a type."""
    cells, reverse = query.adata.n_obs, query.trajectory.direction is Direction.REVERSE
    lineages = np.tile(fates.probabilities.mean(0), (cells, 1))
    lineages[query.rows], lineages[targets[0]] = fates.probabilities, types
    known = np.r_[query.rows, targets[0]], np.r_[query.endpoints, targets[1]]
    borrowed = among_nearest(cells, *others, *known)
    lineages[others[0]] = (borrowed @ lineages)[others[0]]
    chain = transitions.matrix(cells, *targets, borrowed) if len(targets[0]) else None
    if chain is None:
        say(f"These cells include none of {query.trajectory.target.title}, so there is no transition matrix.")
    colours = fate_colours(query.adata, query.trajectory.target, len(fates.names))
    return cellrank_slots(lineages, fates.names, colours, targets[0], chain, reverse)


def _say_noise(query: FateQuery, fates: Fates) -> None:
    for (trajectory, _), places in zip(query.cohorts, query.cohort_places, strict=True):
        if (share := fates.noise_share(places)) > _NOISY_SHARE:
            say(
                f"At {trajectory.source.title}, up to {share:.0%} of the variance between cells' probabilities is "
                "sampling noise. Their means hold, but raise --count before you compare single cells."
            )


def _progenitor_states(query: FateQuery, fates: Fates, targets: Placed) -> Slots:
    """The mean sampled progenitor of each late cell, and the real early cell that is nearest to it."""
    adata, early, means = query.adata, query.trajectory.target, fates.mean_targets
    states = np.full((adata.n_obs, early.width), np.nan)
    states[query.rows] = early.decode(means) if isinstance(early.space, EmbeddingSpace) else means.numpy()
    slots: Slots = {("obsm", "progenitor_state"): states}
    if not len(targets[0]):
        warn(f"These cells include none of {early.title}, so none is named as the nearest progenitor.")
        return slots
    names = np.full(adata.n_obs, None, dtype=object)
    names[query.rows] = adata.obs_names[targets[0][nearest_rows(means.numpy(), targets[1])[:, 0]]]
    return slots | {("obs", "nearest_progenitor"): import_extra("pandas", "cells").Categorical(names)}

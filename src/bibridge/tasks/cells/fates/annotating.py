"""Writing fates, and what follows from them, into a copy of the cells."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import special

from bibridge.core.direction import Direction
from bibridge.data.anndata_files import is_annotated
from bibridge.data.anndata_writing import least_size, storable_names, write_annotated
from bibridge.evaluation.similarity import nearest_rows
from bibridge.modalities.cell.expression import Expression, layers_of
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.spaces import EmbeddingSpace, GeneSpace
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, import_extra, some_of, warn
from bibridge.runtime.files import atomic, require_folder, require_free, require_room
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.download import open_cells
from bibridge.tasks.cells.fates import drivers
from bibridge.tasks.cells.fates.handoff import Slots, Transitions, among_nearest, cellrank_slots, fate_colours
from bibridge.tasks.cells.fates.plots import PLOT_FILES, Embedding, require_basis, write_plots
from bibridge.tasks.cells.fates.probabilities import Fates, sample_fates
from bibridge.tasks.cells.fates.query import FateQuery
from bibridge.tasks.cells.pairing.barcode_test import ADD_NOTHING, BarcodeVerdict
from bibridge.tasks.cells.trajectories import Trajectory

_GENES_SHOWN = 5
Placed = tuple[np.ndarray, np.ndarray]
"""Rows of obs, and their endpoints."""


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
    adata = (
        (cells.to_memory(copy=True) if cells.isbacked else cells.copy())
        if is_annotated(cells)
        else open_cells(cells)
    )
    require_basis(adata, basis)
    if out is not None:
        require_room(out, least_size(adata))
    if state_key is not None:
        read_categories(adata, state_key, "--state-key")

    query = FateQuery.of(adata, trajectory, every_time, expression, layer)
    targets = query.encoded(query.target_rows, f"time {trajectory.target.time}")
    remaining = np.setdiff1d(np.arange(adata.n_obs), np.r_[query.rows, query.target_rows])
    others, transitions = query.encoded(remaining, "other times"), Transitions(query.rows, *targets)
    embedding = None if plots is None else Embedding.of(adata, trajectory.source, basis, query.reading)
    times = ", ".join(way.source.time for way, _ in query.cohorts)
    say(
        f"Sampling {count} cells of time {trajectory.target.time} for each of {len(query.rows):,} of time {times}."
    )
    fates = _with_storable_names(sample_fates(query.cohorts, sampling, count, transitions.note))

    reverse, types = trajectory.direction is Direction.REVERSE, _observed_types(query, fates, targets)
    slots = _summaries(query, fates, state_key, "progenitor" if reverse else "fate")
    slots |= _for_cellrank(query, fates, transitions, targets, types, others)
    slots |= _progenitor_states(query, fates, targets) if reverse else _drivers(query, fates, targets, types)
    _store(adata, slots)

    if out is not None:
        with atomic(out) as scratch:
            write_annotated(adata, scratch)
    if plots is not None and embedding is not None:
        write_plots(plots, embedding, sampling, query, fates)
    return adata


def _with_storable_names(fates: Fates) -> Fates:
    names = storable_names(fates.names)
    if changed := [f"{old} is {new}" for old, new in zip(fates.names, names, strict=True) if old != new]:
        warn(f"Some types cannot be the names of columns in an .h5ad file, so {some_of(changed)}.")
    return replace(fates, names=names)


def _observed_types(query: FateQuery, fates: Fates, targets: Placed) -> np.ndarray:
    """(real cells of the target's time, fates): a cell's own label, or else what the classifier makes of it."""
    types, labels = fates.types_of(targets[1]), query.target_labels[: len(targets[0])]
    known = (labels >= 0) & (labels < len(fates.names))
    types[known] = np.eye(len(fates.names))[labels[known]]
    return types


def _summaries(query: FateQuery, fates: Fates, state_key: str | None, noun: str) -> Slots:
    adata, rows, codec = query.adata, query.rows, query.trajectory.source
    frame, likeliest = fates.frame(adata, rows), np.full(adata.n_obs, -1)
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
        say(
            f"These cells include none of time {query.trajectory.target.time}, so there is no transition matrix."
        )
    colours = fate_colours(query.adata, query.trajectory.target, len(fates.names))
    return cellrank_slots(lineages, fates.names, colours, targets[0], chain, reverse)


def _drivers(query: FateQuery, fates: Fates, targets: Placed, types: np.ndarray) -> Slots:
    """Among the cells of the first time alone, since genes that merely change with time would pass otherwise."""
    adata, (trajectory, sources), reading = query.adata, query.cohorts[0], query.reading
    # The genes of .raw are not those of var, where the result belongs.
    wanted = (reading["layer"], trajectory.source.settings.layer, "X", *adata.layers)
    if (
        not (layer := next((key for key in wanted if key != "raw" and key in layers_of(adata)), None))
        or not adata.n_vars
    ):
        return {}
    expression, rows = Expression.of(adata, layer, genes_only=True), np.asarray(sources.rows)
    space, scale = trajectory.source.space, reading["expression"]
    if scale == "auto" or (
        isinstance(space, GeneSpace) and space.expression_of(adata, reading["layer"]).name != expression.name
    ):
        scale = expression.detect_scale(rows)
    correlations = drivers.gene_correlations(expression, scale, rows, fates.probabilities[: len(rows)])
    pairing = query.clone_pairing(rows, targets[0])
    verdict = BarcodeVerdict.of(pairing, sources.endpoints.numpy(), targets[1])
    verdicts = (str(trajectory.model.history.get("barcodes")), str(verdict))
    if barcodes := next((each for each in verdicts if each.startswith(ADD_NOTHING)), None):
        null, rates = f"The barcodes {barcodes}", np.where(np.isnan(correlations), np.nan, 1.0)
        warn(f"{null}, so no gene is named, and no clone supports these fates. Check --clone-key.")
    elif verdict:
        null = f"Genes are tested on the observed fates of {len(pairing):,} clones, against shuffled clones"
        rates = drivers.fdr_by_clones(expression, scale, rows, pairing, types)
    else:
        null = "Genes are tested on the predicted fates, against the bulk of genes, as no clones can confirm them"
        rates = drivers.fdr_by_cells(correlations, len(rows))

    tables = np.full((2, adata.n_vars, len(fates.names)), np.nan)
    tables[:, expression.is_gene] = correlations, rates
    frames = [
        import_extra("pandas", "cells").DataFrame(table, adata.var_names, fates.names) for table in tables
    ]
    if not barcodes:
        _say_drivers(null, drivers.top_genes(frames[0], frames[1], _GENES_SHOWN))
    return {
        ("varm", "fate_correlations"): frames[0],
        ("varm", "fate_fdr"): frames[1],
        ("uns", "fate_fdr_null"): null,
    }


def _say_drivers(null: str, genes_of_fates: dict[str, list[str]]) -> None:
    say(f"{null}. The false discovery rate is {drivers.FDR:.0%}.")
    for fate, genes in genes_of_fates.items():
        if genes:
            say(f"Genes that go with {fate}: {', '.join(map(str, genes))}.")
    if without := [fate for fate, genes in genes_of_fates.items() if not genes]:
        say(f"No gene passes for {some_of(without, 20)}.")


def _progenitor_states(query: FateQuery, fates: Fates, targets: Placed) -> Slots:
    """The mean sampled progenitor of each late cell, and the real early cell that is nearest to it."""
    adata, early, means = query.adata, query.trajectory.target, fates.mean_targets
    states = np.full((adata.n_obs, early.width), np.nan)
    states[query.rows] = early.decode(means) if isinstance(early.space, EmbeddingSpace) else means.numpy()
    slots: Slots = {("obsm", "progenitor_state"): states}
    if not len(targets[0]):
        warn(f"These cells include none of time {early.time}, so none is named as the nearest progenitor.")
        return slots
    names = np.full(adata.n_obs, None, dtype=object)
    names[query.rows] = adata.obs_names[targets[0][nearest_rows(means.numpy(), targets[1])[:, 0]]]
    return slots | {("obs", "nearest_progenitor"): import_extra("pandas", "cells").Categorical(names)}


def _store(adata: Any, slots: Slots) -> None:
    if present := [f"{holder}[{key!r}]" for holder, key in slots if key in getattr(adata, holder)]:
        warn(f"The cells already have {some_of(present, 30)}. The copy gets new values there.")
    for (holder, key), value in slots.items():
        if holder == "uns":
            adata.uns.pop(key, None)
        getattr(adata, holder)[key] = value

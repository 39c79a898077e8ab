"""From an AnnData to the encoded cells of each time, split by clone."""

from dataclasses import replace
from typing import Any

import numpy as np

from bibridge.config.recipe import Recipe
from bibridge.data.matrices import digest
from bibridge.modalities.cell.codec import CellCodec, CellSpace, codecs_in_time, encode_cells
from bibridge.modalities.cell.embedding_space import EmbeddingSpace
from bibridge.modalities.cell.expression import read_embedding
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.noise import fit_noise
from bibridge.modalities.cell.obs import Categories, read_categories, read_labels
from bibridge.modalities.cell.population import Population
from bibridge.modalities.cell.settings import CellSettings
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.download import open_cells
from bibridge.tasks.cells.keys import observed_place, resolve_keys
from bibridge.tasks.cells.pairing.couplings import Span
from bibridge.tasks.cells.pairing.growth import read_growth
from bibridge.tasks.cells.pairing.lineages import Lineages, trace_lineages
from bibridge.tasks.cells.screens import with_conditions
from bibridge.tasks.cells.timepoints import Cells

_MOST_CELLS_TO_FIT_ON = 10_000


def prepare_cells(
    data: Any, recipe: Recipe, codecs: Codecs | None = None, fine_tuning: bool = False, features: Any = None
) -> CellData:
    """With a trained model's `codecs`, nothing is fitted, and its settings stand where the recipe has defaults.

    For `fine_tuning` the recipe stands whole, and the codecs take note of the new split, types and conditions.
    `features` describe a screen's conditions.
    """
    fitted, asked = codecs_in_time(codecs) if codecs else [], recipe[CellSettings]
    adata, scoring = open_cells(data), bool(fitted) and not fine_tuning
    settings, scored = _as_trained(fitted, asked) if scoring else (asked, None)
    settings, lineages = _with_lineages(adata, settings)
    if features is not None and not settings.condition_key:
        raise BibridgeError("--condition-features describes the values of --condition-key. Give that too.")
    labels, groups = _read_labels(adata, settings), _read_groups(adata, settings)
    training = [rows[lineages.cell_splits[rows] == "train"] for rows in lineages.rows]
    used = np.sort(np.concatenate(lineages.rows))
    if scoring and lineages.split_digest != fitted[0].trained_on:
        _require_named_split(lineages)

    if fitted:
        space = fitted[0].space
        encoded = encode_cells(space, adata, used, asked.expression, asked.layer)
    else:
        space = _fit_space(adata, lineages, training, settings)
        encoded = encode_cells(space, adata, used, space.scale if isinstance(space, GeneSpace) else "auto")
        contexts = _context_names(adata, lineages, settings)
        for time, rows in zip(settings.observed_times, training, strict=True):
            (ids, names), endpoints = labels.of(rows), encoded[np.searchsorted(used, rows)]
            noise = (
                fit_noise(space, adata, rows, endpoints)
                if isinstance(space, GeneSpace) and settings.all_cells
                else None
            )
            summaries = Population.of_sample(endpoints, ids, len(names), len(training)), noise
            fitted.append(
                CellCodec(space, *summaries, settings, time, names, contexts, lineages.split_digest)
            )
    for codec, rows in zip(fitted, training, strict=True) if fine_tuning else ():
        codec.settings, codec.trained_on, codec.volatility = settings, lineages.split_digest, None
        codec.is_smooth, (ids, names) = False, labels.of(rows, codec.label_names)
        if names != codec.label_names:
            codec.learn_types(encoded[np.searchsorted(used, rows)], ids, names)

    timepoints = []
    for place, (codec, rows) in enumerate(zip(fitted, lineages.rows, strict=True)):
        endpoints = encoded[np.searchsorted(used, rows)]
        of_clones = lineages.members[rows], lineages.cell_splits[rows]
        types, growth = (
            labels.of(rows, codec.label_names),
            read_growth(adata, settings, lineages, place, endpoints),
        )
        timepoints.append(
            Cells(
                codec,
                rows,
                endpoints,
                *of_clones,
                *types,
                codec.contexts_in(adata, rows),
                groups.ids[rows],
                growth,
            )
        )
    for cells in timepoints[-1:] if settings.protocol == "paper" else timepoints[:-1]:
        _require_contexts(adata, cells)
    if settings.condition_key:
        timepoints[1] = with_conditions(adata, timepoints[0], timepoints[1], groups.names, features, scoring)
    clones, contents = (
        (lineages.names, lineages.families, lineages.splits),
        _contents(adata, space, timepoints, settings),
    )
    prepared = CellData(
        settings, timepoints, (0, len(timepoints) - 1), *clones, contents, recipe.train.seed, adata
    )
    if codecs is None:
        fitted[-1].middle, fitted[-1].spans = fitted[1:-1], prepared.coupling.spans()
    _report(prepared, groups.names, codecs is None)
    if scored is None:
        return prepared
    ends = {"from_time": fitted[scored[0]].time, "to_time": fitted[scored[1]].time}
    return replace(prepared, settings=settings.model_copy(update=ends), scored=scored)


def _as_trained(codecs: list[CellCodec], asked: CellSettings) -> tuple[CellSettings, Span | None]:
    """A model of many times keeps them all, so that its split stays the same. The user picks the two to score."""
    own, given = codecs[0].settings, asked.model_dump(exclude_defaults=True)
    times, listed = own.observed_times, given.pop("times", "all")
    if listed != "all" and sorted(observed_place(times, time, "--times") for time in listed) != [
        *range(len(times))
    ]:
        raise BibridgeError(f"This model has the times {', '.join(times)}. Leave out --times.")
    if own.times is None:
        return own.model_copy(update=given), None
    start = observed_place(times, given.pop("from_time", times[0]), "--from-time")
    end = observed_place(times, given.pop("to_time", times[-1]), "--to-time")
    if end <= start:
        raise BibridgeError(f"--to-time must come after --from-time, among the times {', '.join(times)}.")
    return own.model_copy(update=given), (start, end)


def _with_lineages(adata: Any, asked: CellSettings) -> tuple[CellSettings, Lineages]:
    """The settings with every key filled in, and with the coupling that the clones allow."""
    settings = resolve_keys(adata, asked)
    if asked.protocol == "paper":
        if asked.coupling in ("ot", "both") or asked.within:
            raise BibridgeError(
                "The paper's protocol pairs by clone alone. Leave out --within and cells.coupling."
            )
        settings = settings.model_copy(
            update={"coupling": "clones", "all_cells": False, "split_by": "position"}
        )
    if settings.coupling != "clones":
        settings = settings.model_copy(update={"all_cells": True})
    elif settings.growth:
        raise BibridgeError(
            "--growth weighs optimal transport. Leave it out, or add --set cells.coupling=auto"
        )
    needs_clones = settings.coupling in ("clones", "both") or (
        settings.coupling == "auto" and bool(asked.clone_key)
    )
    lineages = trace_lineages(adata, settings, needs_clones)
    if settings.coupling == "auto":
        settings = settings.model_copy(update={"coupling": "both" if lineages.names else "ot"})
    return settings, lineages


def _require_named_split(lineages: Lineages) -> None:
    problem = "These are not the cells and the split that the model was trained with"
    if not lineages.names_test_cells:
        raise BibridgeError(
            f"{problem}, so its training cells cannot be told from the others. Give the file that it was trained "
            "on, or write test in obs['split'] for cells that it never saw, and train for those that baselines may use."
        )
    warn(f"{problem}. The scores hold only if it never saw those that obs marks as test.")


def _read_labels(adata: Any, settings: CellSettings) -> Categories:
    if settings.label_key:
        return (read_labels if settings.tidy else read_categories)(adata, settings.label_key, "--label-key")
    return Categories(np.full(adata.n_obs, -1), [])


def _read_groups(adata: Any, settings: CellSettings) -> Categories:
    if settings.within:
        return read_categories(adata, settings.within, "--within")
    return Categories(np.zeros(adata.n_obs, np.int64), [])


def _fit_space(
    adata: Any, lineages: Lineages, training: list[np.ndarray], settings: CellSettings
) -> CellSpace:
    if lineages.names and "train" not in lineages.splits:
        raise BibridgeError(
            f"obs[{settings.split_key!r}] holds out a cell of every clone, and with it the whole clone. "
            "Split by clone there, or let bibridge do so with --set cells.split_key=none"
        )
    for time, rows in zip(settings.observed_times, training, strict=True):
        if not len(rows):
            raise BibridgeError(
                f"No cell of time {time} is left to train on. Leave that time out with --times, "
                "or hold out fewer with cells.split_key, cells.validation_share and cells.test_share."
            )
    rows = np.sort(np.concatenate(training))
    if settings.all_cells:
        rows = np.sort(rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_CELLS_TO_FIT_ON]])
    if settings.protocol == "paper":
        say("As in the paper, the cell space is fitted on all barcoded cells, held-out clones included.")
        rows = lineages.barcoded_rows
    if settings.rep:
        return EmbeddingSpace.fit(adata, rows, settings.rep, settings)
    return GeneSpace.fit(adata, rows, settings)


def _context_names(adata: Any, lineages: Lineages, settings: CellSettings) -> list[str]:
    """The paper takes the late cell's context, which is not known when a fate is predicted."""
    if not settings.context_key:
        return []
    rows = lineages.rows[-1] if settings.protocol == "paper" else np.concatenate(lineages.rows[:-1])
    return read_categories(adata, settings.context_key, "cells.context_key").of(rows).names


def _require_contexts(adata: Any, cells: Cells) -> None:
    if cells.contexts is not None and len(lacking := cells.rows[cells.contexts < 0]):
        raise BibridgeError(
            f"obs[{cells.codec.context_key!r}] is empty or new to the model for {len(lacking):,} cells "
            f"({some_of(adata.obs_names[lacking])}). Give each one of: {some_of(cells.codec.context_names, 30)}."
        )


def _report(data: CellData, group_names: list[str], is_new: bool) -> None:
    settings, late, codec = data.settings, data.all_late, data.all_late.codec
    say(f"Cell space: {data.space_name}.")
    if codec.conditions:
        say(
            f"Conditions in {settings.key}, beside {settings.control}: {some_of(codec.conditions.names, 12)}."
        )
    if settings.label_key:
        unlabelled = f" {count:,} late cells have none." if (count := (late.labels < 0).sum()) else ""
        say(f"Fates in {settings.label_key}: {some_of(codec.label_names, 12)}.{unlabelled}")
        if is_new and (lost := late.label_names[len(codec.label_names) :]):
            warn(
                f"No training cell of {codec.title} is {some_of(lost, 12)}, so the model will never name that."
            )
    if codec.context_key:
        side = "late" if settings.protocol == "paper" else "early"
        say(f"Contexts, from the {side} cell's {codec.context_key}: {some_of(codec.context_names, 12)}.")
    within = f", within each {settings.within}" * bool(settings.within)
    growth = f", with growth from {settings.growth}" * bool(settings.growth)
    say(f"Cells are paired{within}{growth}{',' * bool(within or growth)} {data.coupling.description}.")
    if data.barcodes and data.barcodes.adds_nothing:
        warn(
            f"The barcodes {data.barcodes}: early cells say no more of their own clone's late cells than of "
            "another's, so no fate rests on them. Check --clone-key, or train with --set cells.coupling=ot"
        )
    elif data.barcodes:
        say(f"The barcodes {data.barcodes}.")
    for start, end in codec.spans:
        early, late = data.coupling.cells((start, end), "train")
        times = f"{early.codec.time} to {late.codec.time}"
        if codec.middle and settings.coupling != "ot":
            say(f"From {times}: {data.coupling.training_clones((start, end)):,} training clones.")
        lone = [group_names[group] if group >= 0 else "" for group in np.setxor1d(early.groups, late.groups)]
        if any(lone):
            warn(
                f"From {times}, {some_of(filter(None, lone))} in obs[{settings.within!r}] has training cells at "
                "only one of the two, so those are not paired. The model can still translate them."
            )
    if blank := sum(int((cells.groups < 0).sum()) for cells in data.timepoints):
        warn(f"{blank:,} cells have no {settings.within}, so they are not paired.")


def _contents(adata: Any, space: CellSpace, timepoints: list[Cells], settings: CellSettings) -> list[object]:
    """For the fingerprint: the input rather than its encoding, whose last digits depend on the machine."""
    parts: list[object] = []
    for cells in timepoints:
        if isinstance(space, EmbeddingSpace):
            parts.append(read_embedding(adata, space.rep, cells.rows).values)
        else:
            expression = space.expression_of(adata, None if settings.layer == space.layer else settings.layer)
            parts += [expression.genes, *(digest([block]) for block in expression.blocks(cells.rows))]
        parts += [cells.members, cells.splits, cells.labels, cells.label_names, cells.contexts]
        parts += [cells.groups] * bool(settings.within)
        parts += [cells.growth] * (settings.growth not in (None, "clones"))
        if conditions := cells.codec.conditions:
            parts += [conditions.names, conditions.features]
    return parts

"""From an AnnData to encoded cells, split by clone."""

from typing import Any

import numpy as np
import torch

from bibridge.config.recipe import Recipe
from bibridge.data.matrices import digest
from bibridge.modalities.cell.codec import CellCodec, CellSpace, encode_cells
from bibridge.modalities.cell.expression import read_embedding
from bibridge.modalities.cell.obs import Categories, read_categories, read_labels
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.spaces import EmbeddingSpace, GeneSpace
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.tasks.cells.cell_data import CellData, Cells
from bibridge.tasks.cells.download import open_cells
from bibridge.tasks.cells.keys import resolve_keys
from bibridge.tasks.cells.lineages import Lineages, trace_lineages

LARGEST_REFERENCE = 20_000


def prepare_cells(
    data: Any, recipe: Recipe, codecs: Codecs | None = None, fine_tuning: bool = False
) -> CellData:
    """With a trained model's `codecs`, nothing is fitted, and its settings stand where the recipe has defaults.

    For `fine_tuning` the recipe stands whole, and the codecs take note of the new clones and their split.
    """
    fitted, settings = [codec for codec in codecs or () if isinstance(codec, CellCodec)], recipe[CellSettings]
    if fitted and not fine_tuning:
        settings = fitted[0].settings.model_copy(update=settings.model_dump(exclude_defaults=True))
    adata = open_cells(data)
    settings = resolve_keys(adata, settings)
    labels = _read_labels(adata, settings)
    lineages = trace_lineages(adata, settings)
    splits = [lineages.splits[members.indices[members.indptr[:-1]]] for members in lineages.members]
    training = [rows[split == "train"] for rows, split in zip(lineages.rows, splits, strict=True)]
    trained_on = digest(
        [name for name, split in zip(lineages.names, lineages.splits, strict=True) if split == "train"]
    )
    paired = np.union1d(*lineages.rows)

    for codec in fitted if fine_tuning else ():
        codec.settings, codec.trained_on = settings, trained_on
    if fitted:
        _warn_of_other_clones(fitted[0], trained_on)
        space = fitted[0].space
        encoded = encode_cells(
            space, adata, paired, recipe[CellSettings].expression, recipe[CellSettings].layer
        )
    else:
        space = _fit_space(adata, lineages, np.union1d(*training), settings)
        encoded = encode_cells(space, adata, paired, space.scale if isinstance(space, GeneSpace) else "auto")
        contexts = _context_names(adata, lineages, settings)
        for time, rows in zip((settings.from_time, settings.to_time), training, strict=True):
            ids, names = labels.of(rows)
            kept = np.sort(np.random.default_rng(0).permutation(len(rows))[:LARGEST_REFERENCE])
            reference = torch.from_numpy(encoded[np.searchsorted(paired, rows[kept])])
            stage = (settings, str(time), names, contexts, trained_on)
            fitted.append(CellCodec(space, reference, torch.from_numpy(ids[kept]), *stage))

    early, late = (
        Cells(
            codec,
            rows,
            encoded[np.searchsorted(paired, rows)],
            members,
            split,
            *labels.of(rows, codec.label_names),
            codec.contexts_in(adata, rows),
        )
        for codec, rows, members, split in zip(fitted, lineages.rows, lineages.members, splits, strict=True)
    )
    _require_contexts(adata, late if settings.protocol == "paper" else early)
    _report(late, settings)
    fingerprint = _fingerprint(adata, space, early, late, settings)
    return CellData(
        settings,
        early,
        late,
        lineages.names,
        lineages.families,
        lineages.splits,
        fingerprint,
        recipe.train.seed,
    )


def _warn_of_other_clones(codec: CellCodec, trained_on: str) -> None:
    if trained_on != codec.trained_on:
        warn(
            "These are not the clones and the split that the model was trained with. "
            "If they include its training clones, scores on held-out clones will be too good."
        )


def _read_labels(adata: Any, settings: CellSettings) -> Categories:
    if settings.label_key:
        return (read_labels if settings.tidy else read_categories)(adata, settings.label_key, "--label-key")
    return Categories(np.full(adata.n_obs, -1), [])


def _fit_space(adata: Any, lineages: Lineages, training: np.ndarray, settings: CellSettings) -> CellSpace:
    if not len(training):
        raise BibridgeError(
            f"obs[{settings.split_key!r}] holds out a cell of every clone, and with it the whole clone. "
            "Split by clone there, or let bibridge do so with --set cells.split_key=none"
        )
    rows = training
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
    rows = lineages.rows[settings.protocol == "paper"]
    return read_categories(adata, settings.context_key, "cells.context_key").of(rows).names


def _require_contexts(adata: Any, cells: Cells) -> None:
    if cells.contexts is not None and len(lacking := cells.rows[cells.contexts < 0]):
        raise BibridgeError(
            f"obs[{cells.codec.context_key!r}] is empty or new to the model for {len(lacking):,} cells "
            f"({some_of(adata.obs_names[lacking])}). Give each one of: {some_of(cells.codec.context_names, 30)}."
        )


def _report(late: Cells, settings: CellSettings) -> None:
    codec = late.codec
    if settings.rep:
        say(f"Cell space: the {codec.width} axes of {settings.rep}.")
    else:
        say(f"Cell space: {codec.width} components of {len(codec.columns):,} variable genes.")
    if settings.label_key:
        unlabelled = f" {count:,} late cells have none." if (count := (late.labels < 0).sum()) else ""
        say(f"Fates in {settings.label_key}: {some_of(codec.label_names, 12)}.{unlabelled}")
    if codec.context_key:
        side = "late" if settings.protocol == "paper" else "early"
        say(f"Contexts, from the {side} cell's {codec.context_key}: {some_of(codec.context_names, 12)}.")


def _fingerprint(adata: Any, space: CellSpace, early: Cells, late: Cells, settings: CellSettings) -> str:
    """Of the input rather than its encoding, whose last digits depend on the machine."""
    untimed = {
        key: value for key, value in settings.stable_dump().items() if key not in ("from_time", "to_time")
    }
    parts: list[object] = [untimed]
    for cells in (early, late):
        if isinstance(space, EmbeddingSpace):
            parts.append(read_embedding(adata, space.rep, cells.rows).values)
        else:
            expression = space.expression_of(adata, None if settings.layer == space.layer else settings.layer)
            parts += [expression.genes, *(digest([block]) for block in expression.blocks(cells.rows))]
        parts += [cells.members, cells.splits, cells.labels, cells.label_names, cells.contexts]
    return digest(parts)

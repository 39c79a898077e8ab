"""Writing fates, and what follows from them, into a copy of the cells."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from scipy import special

from bibridge.core.direction import Direction
from bibridge.data.anndata_files import has_expression, is_annotated
from bibridge.data.anndata_writing import require_room, write_annotated
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.expression import Expression
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.spaces import EmbeddingSpace, GeneSpace
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, import_extra, some_of, warn
from bibridge.runtime.files import atomic, require_free
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.download import open_cells
from bibridge.tasks.cells.fate_plots import PLOT_FILES, Atlas, require_basis, write_plots
from bibridge.tasks.cells.fate_tables import gene_correlations, state_table, top_genes
from bibridge.tasks.cells.fates import Fates, cell_codecs, sample_fates
from bibridge.tasks.cells.sources import read_sources

_GENES_SHOWN = 5


def annotated_copy(
    cells: Any,
    sampling: Sampling,
    direction: Direction,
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
    reverse = direction is Direction.REVERSE
    codec, other = cell_codecs(sampling.model, direction)
    adata = (
        (cells.to_memory(copy=True) if cells.isbacked else cells.copy())
        if is_annotated(cells)
        else open_cells(cells)
    )
    require_basis(adata, basis)
    if out is not None:
        require_room(adata, out)
    if state_key is not None:
        read_categories(adata, state_key, "--state-key")

    if expression == "auto" and isinstance(codec.space, GeneSpace) and adata.n_obs:
        # Judged once, so that the fates, the genes and the plots all read the matrix alike.
        rows = codec.rows_in(adata) if codec.time_key in adata.obs else np.arange(adata.n_obs)
        expression = codec.space.judge_scale(codec.space.expression_of(adata, layer), rows)
    reading = {"expression": expression, "layer": layer}
    sources = read_sources(codec, adata, **reading)
    assert sources.rows is not None
    say(
        f"Sampling {count} cells of time {other.time} for each of {len(sources.rows):,} of time {codec.time}."
    )
    fates = sample_fates(sampling, sources, direction, count)
    probabilities = _with_storable_names(fates.frame(adata, sources.rows))

    state_key = state_key or (codec.label_key if codec.label_key in adata.obs else None)
    slots = _summaries(adata, sources.rows, probabilities, state_key, "progenitor" if reverse else "fate")
    if reverse:
        slots |= _progenitor_states(adata, sources.rows, fates, other, reading)
    elif has_expression(adata):
        slots |= _fate_genes(adata, sources.rows, probabilities, codec, reading)
    _store(adata, slots)

    if out is not None:
        with atomic(out) as scratch:
            write_annotated(adata, scratch)
    if plots is not None:
        atlas = Atlas.of(adata, codec, basis, reading)
        write_plots(plots, atlas, sampling, direction, sources, fates)
    return adata


def _with_storable_names(probabilities: Any) -> Any:
    """In an .h5ad file a column's name is a path, so it cannot hold a slash."""
    if slashed := [name for name in probabilities.columns if "/" in name]:
        warn(f"An .h5ad column cannot have a slash in its name, so {some_of(slashed)} get | in its place.")
    return probabilities.rename(columns=lambda name: name.replace("/", "|"))


def _summaries(adata: Any, rows: np.ndarray, probabilities: Any, state_key: str | None, noun: str) -> dict:
    likeliest = np.full(adata.n_obs, -1)
    likeliest[rows] = probabilities.to_numpy()[rows].argmax(1)
    categorical = import_extra("pandas", "cells").Categorical
    return {
        ("obsm", f"{noun}_probabilities"): probabilities,
        ("obs", f"{noun}_entropy"): special.entr(probabilities.to_numpy()).sum(1) / np.log(2),
        ("obs", f"likely_{noun}"): categorical.from_codes(likeliest, probabilities.columns),
        ("uns", f"state_to_{noun}"): state_table(adata, rows, probabilities, state_key),
    }


def _fate_genes(adata: Any, rows: np.ndarray, probabilities: Any, codec: CellCodec, reading: dict) -> dict:
    layer = reading["layer"] or (codec.settings.layer if codec.settings.layer in adata.layers else None)
    # The genes of .raw are not those of var, where the result belongs.
    expression = Expression.of(adata, None if layer == "raw" else layer)
    scale = None if reading["expression"] == "auto" else reading["expression"]
    correlations = gene_correlations(expression, rows, probabilities, scale).set_axis(adata.var_names)
    for fate, genes in top_genes(correlations, _GENES_SHOWN).items():
        say(f"Genes that go with {fate}: {', '.join(map(str, genes)) or 'none'}.")
    return {("varm", "fate_correlations"): correlations}


def _progenitor_states(adata: Any, rows: np.ndarray, fates: Fates, early: CellCodec, reading: dict) -> dict:
    """The mean sampled progenitor of each late cell, and the real early cell that is nearest to it."""
    means = fates.mean_targets
    states = np.full((adata.n_obs, early.width), np.nan)
    states[rows] = early.decode(means) if isinstance(early.space, EmbeddingSpace) else means.numpy()
    slots: dict = {("obsm", "progenitor_state"): states}
    try:
        candidates = early.rows_in(adata)
    except BibridgeError:
        warn(f"These cells include none of time {early.time}, so none is named as the nearest progenitor.")
        return slots
    real = torch.from_numpy(early.store(adata, candidates, **reading))
    nearest = torch.cat([torch.cdist(some, real).argmin(1) for some in means.split(1024)]).numpy()
    names = np.full(adata.n_obs, None, dtype=object)
    names[rows] = adata.obs_names[candidates[nearest]]
    return slots | {("obs", "nearest_progenitor"): import_extra("pandas", "cells").Categorical(names)}


def _store(adata: Any, slots: dict) -> None:
    if present := [f"{holder}[{key!r}]" for holder, key in slots if key in getattr(adata, holder)]:
        warn(f"The cells already have {', '.join(present)}. The copy gets new values there.")
    for (holder, key), value in slots.items():
        getattr(adata, holder)[key] = value

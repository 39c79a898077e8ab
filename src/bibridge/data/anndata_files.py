"""From what a user names to an AnnData."""

import json
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bibridge.data.larry import is_larry_folder, read_larry
from bibridge.data.ten_x import is_ten_x_folder, read_ten_x
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, first_line, import_extra, some_of

GENE_MODALITIES = ("rna", "gex", "gene expression")
_FROM_R = "In R, for a Seurat object or a SingleCellExperiment: anndataR::write_h5ad(%s, {new})"
_CONVERSIONS = {
    ".rds": _FROM_R % "readRDS({old})",
    **dict.fromkeys([".rdata", ".rda", ".robj"], _FROM_R % "get(load({old}))"),
    ".h5seurat": _FROM_R % "SeuratDisk::LoadH5Seurat({old})",
    ".loom": "In Python: anndata.io.read_loom({old}).write_h5ad({new})",
}


def is_annotated(data: Any) -> bool:
    """Whether this is an AnnData or a MuData, without importing either."""
    return hasattr(data, "obs_names") and hasattr(data, "obsm")


def is_cell_path(data: Any) -> bool:
    """Whether this names cells, in a form that `open_annotated` reads or can say how to convert."""
    if not isinstance(data, str | Path):
        return False
    path = Path(data).expanduser()
    if path.suffix.lower() in (".h5ad", ".h5mu", ".zarr", ".h5", *_CONVERSIONS):
        return True
    return path.is_dir() and (is_larry_folder(path) or is_ten_x_folder(path))


def is_multimodal(data: Any) -> bool:
    return is_annotated(data) and hasattr(data, "mod")


def open_annotated(data: Any) -> Any:
    """An AnnData. Of a MuData, it is a copy of the genes' modality, with the annotations that all modalities share."""
    whole = open_whole(data)
    if not is_multimodal(whole):
        return whole
    names = [name for name in whole.mod if name.casefold() in GENE_MODALITIES] or list(whole.mod)
    if len(names) != 1:
        raise BibridgeError(
            f"These cells have the modalities {some_of(whole.mod, 12) or 'none'}, and none is named rna. "
            "Give one, as mdata['name'], or translate between two with --source and --target."
        )
    return with_shared_obs(whole, names[0])


def with_shared_obs(whole: Any, modality: str) -> Any:
    """A copy of one modality of a MuData, with the obs columns and embeddings that it lacks."""
    adata = whole.mod[modality].copy()
    rows = (
        whole.obs_names.get_indexer(adata.obs_names) if whole.obs_names.is_unique else np.arange(adata.n_obs)
    )
    for key in whole.obs:
        if key not in adata.obs and not str(key).startswith(f"{modality}:"):
            adata.obs[key] = whole.obs[key].array[rows]
    for key, stored in whole.obsm.items():
        if key not in whole.mod and key not in adata.obsm:
            adata.obsm[key] = stored.iloc[rows] if hasattr(stored, "iloc") else stored[rows]
    return adata


def with_common_cells(whole: Any, modalities: Iterable[str | None]) -> Any:
    """A view of the cells of a MuData that all of `modalities` have. Each is usually filtered on its own."""
    kept = np.ones(whole.n_obs, bool)
    for name in set(modalities) & set(whole.mod):
        kept &= whole.obs_names.isin(whole.mod[name].obs_names)
    if kept.all() or not kept.any():
        return whole
    say(f"{kept.sum():,} of the {whole.n_obs:,} cells have both modalities, and the others are left out.")
    return whole[kept]


def open_whole(data: Any) -> Any:
    """An AnnData or a MuData as it is, or read from .h5ad, .h5mu, .zarr, 10x output or the four raw LARRY files."""
    if is_annotated(data):
        return data
    if not isinstance(data, str | Path):
        raise BibridgeError(f"Cells come as an AnnData or an .h5ad file, not as a {type(data).__name__}.")
    path = Path(data).expanduser()
    if not path.exists():
        raise BibridgeError(f"{path} does not exist. Name an .h5ad file, a .zarr folder, or 10x output.")
    if conversion := _CONVERSIONS.get(path.suffix.lower()):
        # A JSON string is also a string of R and of Python.
        old, new = (
            json.dumps(each.as_posix(), ensure_ascii=False) for each in (path, path.with_suffix(".h5ad"))
        )
        raise BibridgeError(f"Convert {path} to AnnData first. {conversion.format(old=old, new=new)}")
    anndata = import_extra("anndata", "cells")
    with warnings.catch_warnings():
        # Cells are told apart by row, and genes that share a name are added up.
        warnings.filterwarnings("ignore", "(Observation|Variable) names are not unique")
        # Files from older releases read correctly, but with a warning for each of their parts.
        warnings.filterwarnings("ignore", category=anndata.OldFormatWarning)
        if path.suffix.lower() == ".h5mu":
            warnings.filterwarnings("ignore", category=FutureWarning, module="mudata")
            return _read_with(import_extra("mudata", "cells").read_h5mu, path, "write_h5mu")
        if path.suffix.lower() == ".zarr":
            return _read_with(anndata.read_zarr, path, "write_zarr")
        if path.is_dir():
            return read_larry(path) if is_larry_folder(path) else read_ten_x(path)
        if path.suffix.lower() == ".h5" and not _read_with(_has_obs, path, "write_h5ad"):
            return read_ten_x(path)
        return _read_with(anndata.read_h5ad, path, "write_h5ad")


def _read_with(reader: Callable[[Path], Any], path: Path, writer: str) -> Any:
    try:
        return reader(path)
    except MemoryError:
        raise
    except Exception as error:  # h5py, zarr and anndata raise many kinds for a foreign or damaged file.
        raise BibridgeError(
            f"Cannot read {path} as AnnData ({first_line(error)}). Save it with adata.{writer}()."
        ) from error


def _has_obs(path: Path) -> bool:
    with import_extra("h5py", "cells").File(path) as file:
        return "obs" in file


def has_expression(adata: Any) -> bool:
    return adata.n_vars > 0 and adata.X is not None


def matrix_slots(adata: Any) -> list[str]:
    if is_multimodal(adata):
        return list(dict.fromkeys([*adata.mod, *adata.obsm]))
    return ["X"] * has_expression(adata) + [key for key in (*adata.layers, *adata.obsm) if key]

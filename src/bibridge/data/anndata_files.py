"""From what a user names to an AnnData."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bibridge.data.larry import is_larry_folder, read_larry
from bibridge.data.ten_x import is_ten_x_folder, read_ten_x
from bibridge.runtime.errors import BibridgeError, first_line, import_extra

_FROM_R = "In R, for a Seurat object or a SingleCellExperiment: anndataR::write_h5ad(%s, {new})"
_CONVERSIONS = {
    ".rds": _FROM_R % "readRDS({old})",
    **dict.fromkeys([".rdata", ".rda", ".robj"], _FROM_R % "get(load({old}))"),
    ".h5seurat": _FROM_R % "SeuratDisk::LoadH5Seurat({old})",
    ".loom": "In Python: anndata.io.read_loom({old}).write_h5ad({new})",
    ".h5mu": 'In Python: mudata.read_h5mu({old})["rna"].write_h5ad({new})',
}


def is_annotated(data: Any) -> bool:
    """Whether this is an AnnData, without importing anndata."""
    return hasattr(data, "obs_names") and hasattr(data, "obsm")


def is_cell_path(data: Any) -> bool:
    """Whether this names cells, in a form that `open_annotated` reads or can say how to convert."""
    if not isinstance(data, str | Path):
        return False
    path = Path(data).expanduser()
    if path.suffix.lower() in (".h5ad", ".zarr", ".h5", *_CONVERSIONS):
        return True
    return path.is_dir() and (is_larry_folder(path) or is_ten_x_folder(path))


def open_annotated(data: Any) -> Any:
    """An AnnData as it is, or read from .h5ad, .zarr, 10x output or a folder with the four raw LARRY files."""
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
    return ["X"] * has_expression(adata) + [key for key in (*adata.layers, *adata.obsm) if key]

"""From what a user names to an AnnData."""

import warnings
from pathlib import Path
from typing import Any

from bibridge.data.larry import read_larry
from bibridge.runtime.errors import BibridgeError, first_line, import_extra


def is_annotated(data: Any) -> bool:
    """Whether this is an AnnData, without importing anndata."""
    return hasattr(data, "obs_names") and hasattr(data, "obsm")


def open_annotated(data: Any) -> Any:
    """An AnnData as it is, or read from an .h5ad file or a folder with the four raw LARRY files."""
    if is_annotated(data):
        return data
    if not isinstance(data, str | Path):
        raise BibridgeError(f"Cells come as an AnnData or an .h5ad file, not as a {type(data).__name__}.")
    path = Path(data).expanduser()
    if not path.exists():
        raise BibridgeError(f"{path} does not exist. Name an .h5ad file, or a folder of raw LARRY files.")
    anndata = import_extra("anndata", "cells")
    with warnings.catch_warnings():
        # Cells are told apart by row, and genes that share a name are added up.
        warnings.filterwarnings("ignore", "(Observation|Variable) names are not unique")
        # Files from older releases read correctly, but with a warning for each of their parts.
        warnings.filterwarnings("ignore", category=anndata.OldFormatWarning)
        if path.is_dir():
            return read_larry(path)
        try:
            return anndata.read_h5ad(path)
        except MemoryError:
            raise
        except Exception as error:  # h5py and anndata raise many kinds for a foreign or damaged file.
            raise BibridgeError(
                f"Cannot read {path} as AnnData ({first_line(error)}). Save it with adata.write_h5ad()."
            ) from error


def has_expression(adata: Any) -> bool:
    return adata.n_vars > 0 and adata.X is not None


def matrix_slots(adata: Any) -> list[str]:
    return ["X"] * has_expression(adata) + [key for key in (*adata.layers, *adata.obsm) if key]

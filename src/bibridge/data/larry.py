"""The four raw files of a LARRY experiment (Weinreb et al. 2020), as an AnnData."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import mminfo, mmread

from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, first_line, import_extra, some_of
from bibridge.runtime.limits import Limit, require_within

COUNTS, GENES, CLONES, METADATA = "normed_counts.mtx", "gene_names.txt", "clone_matrix.mtx", "metadata.txt"
_USUAL_NAMES = {"Time point": "day", "Cell type annotation": "cell_type"}
_HEADER_BYTES = 1 << 20


def is_larry_folder(path: Path) -> bool:
    return path.is_dir() and any(_candidates(path, ending) for ending in (COUNTS, CLONES))


def read_larry(folder: Path) -> Any:
    """obs has the metadata, and `day`, `cell_type` and `clone`; obsm has `X_clone` and `X_spring`."""
    anndata, pandas = import_extra("anndata", "cells"), import_extra("pandas", "cells")
    paths = {ending: _find(folder, ending) for ending in (METADATA, GENES, CLONES, COUNTS)}
    path = paths[METADATA]
    try:
        with _open(path) as file:
            obs = pandas.read_csv(file, sep="\t").rename(index=str)
        with _open(path := paths[GENES]) as file:
            genes = [line.strip() for line in file.read().decode("utf-8-sig").splitlines() if line.strip()]
        clones = _read_matrix(path := paths[CLONES], len(obs), None) > 0
        say(f"Reading {paths[COUNTS]}")
        counts = _read_matrix(path := paths[COUNTS], len(obs), len(genes))
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise BibridgeError(f"Cannot read {path}: {first_line(error)}. Download it again.") from error

    for published, usual in _USUAL_NAMES.items():
        if published in obs:
            obs[usual] = obs[published]
    alone = np.diff(clones.indptr) == 1
    obs["clone"] = np.where(alone, clones @ np.arange(clones.shape[1]), -1)
    obsm = {"X_clone": sparse.csr_matrix(clones)}
    if {"SPRING-x", "SPRING-y"} <= set(obs):
        obsm["X_spring"] = obs[["SPRING-x", "SPRING-y"]].to_numpy()
    return anndata.AnnData(sparse.csr_matrix(counts), obs, pandas.DataFrame(index=genes), obsm=obsm)


def _candidates(folder: Path, ending: str) -> list[Path]:
    """A file that is there both packed and unpacked counts once."""
    paths = [*folder.glob(f"*{ending}.gz"), *folder.glob(f"*{ending}")]
    return list({p.name.removesuffix(".gz"): p for p in paths if not p.name.startswith(".")}.values())


def _find(folder: Path, ending: str) -> Path:
    found = _candidates(folder, ending)
    if not found:
        raise BibridgeError(
            f"{folder} has no file whose name ends in {ending}.gz. A LARRY folder needs {COUNTS}, {GENES}, "
            f"{CLONES} and {METADATA}, gzipped or not. For other cells, name an .h5ad file."
        )
    if len(found) > 1:
        names = some_of(sorted(path.name for path in found))
        raise BibridgeError(f"{folder} holds several experiments ({names}). Give each a folder of its own.")
    return found[0]


def _open(path: Path) -> Any:
    # Browsers may unpack a download and keep its name.
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def _read_matrix(path: Path, cells: int, width: int | None) -> sparse.csr_array:
    """Cells in rows, however they were stored."""
    with _open(path) as file:
        height, breadth, count, *_ = mminfo(io.BytesIO(file.read(_HEADER_BYTES)))
        upright = height == cells and width in (None, breadth)
        if not upright and not (breadth == cells and width in (None, height)):
            genes = f" and there are {width:,} gene names" if width else ""
            raise ValueError(f"it is {height:,} x {breadth:,}, but the metadata has {cells:,} cells{genes}")
        # scipy sets aside memory for all that the header declares.
        require_within(Limit.COLUMNS, "its width", breadth if upright else height, "It may be damaged")
        if count > height * breadth:
            raise ValueError(f"it declares {count:,} entries, which is more than it has places for")
        file.seek(0)
        matrix = sparse.coo_array(mmread(file), dtype=np.float32)
    return (matrix if upright else matrix.T).tocsr()

"""Cell Ranger's output as an AnnData: a matrix folder, an .h5 file, or a folder with one of them a sample."""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import parse_table
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, first_line, import_extra, some_of, warn

_MATRIX_FILE = re.compile(r"(?!\.)(.*?)(matrix\.mtx(\.gz)?|\.h5)")
_CELL_RANGER_WORDS = re.compile(r"(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?")
_PLACES_IN_A_SAMPLE = [
    "matrix.mtx.gz",
    "matrix.mtx",
    *(
        f"{folder}filtered_feature_bc_matrix{ending}"
        for folder in ("", "outs/", "sample_", "count/sample_", "outs/count/")
        for ending in (".h5", "/matrix.mtx.gz", "/matrix.mtx")
    ),
]
_EMPTY_DROPLET = 0.02
"""Of the counts of a large cell."""
_FEATURE_COLUMNS = ("gene_ids", "name", "feature_types")


def is_ten_x_folder(path: Path) -> bool:
    """A stray .h5 file among other files does not make it one."""
    matrices = _samples(path).values()
    others = (entry for entry in path.iterdir() if not entry.name.startswith((".", "metadata.")))
    return any("matri" in each.name for each in matrices) or (
        bool(matrices) and all(each in matrices for each in others)
    )


def read_ten_x(path: Path) -> Any:
    """obs has `sample`, `barcode`, and the columns of the folder's metadata.csv or .tsv."""
    anndata, pandas = import_extra("anndata", "cells"), import_extra("pandas", "cells")
    matrices = _samples(path) if path.is_dir() else {_sample_name(path): path}
    if not matrices:
        raise BibridgeError(
            f"{path} holds no cells. Name an .h5ad file, a .zarr folder, 10x output (matrix.mtx or .h5), "
            "or a LARRY folder."
        )
    counts, barcodes, features = zip(*map(_read, matrices.values()), strict=True)
    if not all(listed.equals(features[0]) for listed in features):
        counts, features = _common_features(list(matrices.values()), counts, features)
    samples = np.repeat(list(matrices), [len(each) for each in barcodes])
    obs = pandas.DataFrame({"sample": samples, "barcode": np.concatenate(barcodes)})
    obs.index = (obs["sample"] + "_" + obs.barcode if len(matrices) > 1 else obs.barcode).to_numpy()
    # `cellranger aggr` numbers its samples at the end of each barcode.
    if len(matrices) == 1 and (numbers := obs.barcode.str.extract(r"-(\d+)$")[0]).nunique() > 1:
        obs["sample"] = numbers
    say(f"Read {len(obs):,} cells of 10x. obs['sample'] has: {some_of(obs['sample'].unique(), 12)}.")
    for table in [*path.glob("metadata.[ct]sv")][:1]:
        obs = _with_metadata(obs, table)
    var = features[0].set_index("name").rename_axis(None)
    return anndata.AnnData(sparse.vstack(counts, "csr"), obs.astype({"sample": "category"}), var)


def _common_features(
    matrices: list[Path], counts: tuple[Any, ...], features: tuple[Any, ...]
) -> tuple[Any, Any]:
    """Samples must share their genes, but each may have peaks, antibodies or guides of its own."""
    ids = [listed.gene_ids + ":" + listed.groupby("gene_ids").cumcount().astype(str) for listed in features]
    common = set.intersection(*map(set, ids))
    for matrix, listed, own in zip(matrices, features, ids, strict=True):
        others = listed[~own.isin(common)]
        if len(others) and ("feature_types" not in others or "Gene Expression" in set(others.feature_types)):
            raise BibridgeError(
                f"{matrix} lists genes that another sample lacks ({some_of(others.name)}). Count all samples "
                "against one reference, or join them with anndata.concat and save an .h5ad file."
            )
    kept = ids[0].isin(common)
    say(f"Kept the {kept.sum():,} features that all samples have, which include every gene.")
    places = [import_extra("pandas", "cells").Index(own).get_indexer(ids[0][kept]) for own in ids]
    return [matrix[:, own] for matrix, own in zip(counts, places, strict=True)], [features[0][kept]]


def _samples(folder: Path) -> dict[str, Path]:
    """The matrix of each. GEO keeps all in one folder, and tells them apart by the start of their names."""
    if samples := _multi_samples(folder):
        return samples
    if own := _matrix_of(folder):
        return {folder.absolute().name: own}
    for entry in sorted(folder.iterdir()):  # So a sample's filtered matrix comes before its raw one.
        if _MATRIX_FILE.fullmatch(entry.name):
            samples.setdefault(_sample_name(entry), entry)
        elif entry.is_dir() and (of_run := _multi_samples(entry)):
            clashes = samples.keys() & of_run.keys()
            samples |= {f"{entry.name}_" * bool(clashes) + name: matrix for name, matrix in of_run.items()}
        elif entry.is_dir() and (matrix := _matrix_of(entry)):
            samples.setdefault(entry.name, matrix)
    return samples


def _multi_samples(run: Path) -> dict[str, Path]:
    """Those of `cellranger multi`, which keeps all the droplets of a run elsewhere."""
    folders = sorted([*run.glob("per_sample_outs/*/"), *run.glob("outs/per_sample_outs/*/")])
    return {folder.name: matrix for folder in folders if (matrix := _matrix_of(folder))}


def _matrix_of(sample: Path) -> Path | None:
    return next((sample / place for place in _PLACES_IN_A_SAMPLE if (sample / place).is_file()), None)


def _prefix(matrix: Path) -> str:
    return match[1] if (match := _MATRIX_FILE.fullmatch(matrix.name)) else matrix.stem


def _sample_name(matrix: Path) -> str:
    return _CELL_RANGER_WORDS.sub("", _prefix(matrix)).strip("_.- ") or matrix.absolute().parent.name


def _read(matrix: Path) -> tuple[sparse.csr_matrix, np.ndarray, Any]:
    """(cells, features) counts, the barcodes, and a DataFrame of the features."""
    try:
        counts, barcodes, features = (_read_h5 if matrix.suffix.lower() == ".h5" else _read_mtx)(matrix)
        if counts.shape != (len(features), len(barcodes)):
            raise ValueError(
                "it is {:,} x {:,}, ".format(*counts.shape)
                + f"but there are {len(features):,} features and {len(barcodes):,} barcodes"
            )
    except (OSError, EOFError, KeyError, ValueError, OverflowError, zlib.error) as error:
        raise BibridgeError(
            f"Cannot read {matrix} as 10x counts ({first_line(error)}). Give Cell Ranger's files as it wrote "
            "them, or an .h5ad file."
        ) from error
    cells = sparse.csr_matrix(counts.T, dtype=np.float32)
    totals = np.asarray(cells.sum(1))
    is_raw = re.search(r"raw_(feature|gene)_bc", f"{matrix.parent.name}/{matrix.name}")
    if is_raw and len(totals) and np.median(totals) <= _EMPTY_DROPLET * np.quantile(totals, 0.9999):
        raise BibridgeError(
            f"{matrix} is unfiltered, and most of its barcodes are empty droplets. Give the filtered matrix, or "
            "keep the cells with scanpy.pp.filter_cells and save an .h5ad file."
        )
    return cells, barcodes, features


def _read_mtx(matrix: Path) -> tuple[Any, np.ndarray, Any]:
    def beside(*kinds: str) -> Any:
        names = [f"{_prefix(matrix)}{kind}.tsv{packed}" for kind in kinds for packed in (".gz", "")]
        if not (path := next(filter(Path.is_file, map(matrix.with_name, names)), None)):
            raise ValueError(f"there is no {names[0]} beside it")
        # A gene may be called NA, or nan.
        return import_extra("pandas", "cells").read_csv(
            path, sep="\t", header=None, dtype=str, na_filter=False
        )

    features = beside("features", "genes")
    features = features.iloc[:, [0, 0] if features.shape[1] == 1 else slice(len(_FEATURE_COLUMNS))]
    features.columns = _FEATURE_COLUMNS[: features.shape[1]]
    return io.mmread(matrix), beside("barcodes")[0].to_numpy(object), features


def _read_h5(path: Path) -> tuple[Any, np.ndarray, Any]:
    with import_extra("h5py", "cells").File(path) as file:
        if "matrix" not in file and len(file) != 1:
            raise ValueError(f"it has no group named matrix, but {some_of(file) or 'nothing'}")
        # Before version 3, Cell Ranger named the group after the genome, and knew only genes.
        group = file["matrix" if "matrix" in file else next(iter(file))]
        keys = ("features/id", "features/name", "features/feature_type")
        keys_found = keys if "features" in group else ("genes", "gene_names")
        features = {
            name: group[key].asstr()[:] for name, key in zip(_FEATURE_COLUMNS, keys_found, strict=False)
        }
        arrays = tuple(group[key][:] for key in ("data", "indices", "indptr"))
        counts = sparse.csc_matrix(arrays, tuple(group["shape"]))
        counts.check_format()
        return counts, group["barcodes"].asstr()[:], import_extra("pandas", "cells").DataFrame(features)


def read_named_rows(path: Path) -> Any:
    """A DataFrame of texts, or None for a gap, from a delimited file whose first column names its rows."""
    if not path.is_file():
        raise BibridgeError(f"{path} does not exist. Name a CSV or TSV file.")
    table = parse_table(Decoder().read(path), str(path), is_header=lambda _: True)
    names, rows = table.header, [row.cells for row in table.body()]
    # R leaves out the heading of its row names.
    names = names if rows and len(rows[0]) == len(names) + 1 else names[1:]
    cells = [[*(cell or None for cell in row[1:]), *[None] * len(names)][: len(names)] for row in rows]
    frame = import_extra("pandas", "cells").DataFrame(cells, [row[0] for row in rows], names)
    if len(repeated := frame.index[frame.index.duplicated()]):
        raise BibridgeError(f"{path} has several rows for {some_of(repeated.unique())}. Keep one of each.")
    return frame


def _with_metadata(obs: Any, path: Path) -> Any:
    """The first column of the table names cells, or else samples."""
    metadata = read_named_rows(path)
    key = max(obs.index.to_series(), obs["sample"], key=lambda key: key.isin(metadata.index).sum())
    if not (matched := key.isin(metadata.index)).any():
        raise BibridgeError(
            f"The first column of {path} names no cell (such as {obs.index[0]}) and no sample "
            f"({some_of(obs['sample'].unique())}). Put one or the other there."
        )
    if not matched.all():
        warn(f"{path} has no row for {(~matched).sum():,} cells ({some_of(key[~matched].unique())}).")
    say(f"From {path.name}, obs has: {some_of(metadata.columns, 12)}.")
    added = metadata.reindex(key.to_numpy()).astype("category")
    return obs.assign(**{name: column.array for name, column in added.items()})

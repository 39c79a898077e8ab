"""Cells as other tools save them are read, and whatever was read can be written."""

import gzip
import os
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from bibridge import BibridgeError, BibridgeWarning
from bibridge.data.anndata_files import is_cell_path, open_annotated
from bibridge.data.anndata_writing import storable_names, write_annotated

COUNTS = np.arange(12).reshape(4, 3) % 5
BARCODES = ["AAAC-1", "AAAG-1", "AACT-1", "AAGG-1"]
FEATURES = [
    ("E1", "NA", "Gene Expression"),
    ("E2", "CD4", "Gene Expression"),
    ("A1", "CD4", "Antibody Capture"),
]


def write_matrix(folder, prefix="", counts=COUNTS, barcodes=BARCODES, old=False, features=FEATURES):
    folder.mkdir(parents=True, exist_ok=True)
    opened, ending = (open, "") if old else (gzip.open, ".gz")
    with opened(folder / f"{prefix}matrix.mtx{ending}", "wb") as file:
        io.mmwrite(file, sparse.coo_matrix(counts.T))
    features = ["\t".join(each[: 3 - old]) for each in features]
    for name, lines in (("genes" if old else "features", features), ("barcodes", barcodes)):
        with opened(folder / f"{prefix}{name}.tsv{ending}", "wt") as file:
            file.write("\n".join(lines) + "\n")
    return folder


def write_h5(path, old=False):
    matrix, (ids, names, types) = sparse.csc_matrix(COUNTS.T), np.array(FEATURES, "S").T
    parts = {key: getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")}
    new = {"features/id": ids, "features/name": names, "features/feature_type": types}
    parts |= {"barcodes": np.array(BARCODES, "S")} | ({"genes": ids, "gene_names": names} if old else new)
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_group("mm10" if old else "matrix").update(parts)
    return path


@pytest.mark.parametrize("old", [False, True])
def test_cell_rangers_folders_and_files_are_read(tmp_path, old):
    write_h5(tmp_path / "run/outs/filtered_feature_bc_matrix.h5", old)
    for path in (write_matrix(tmp_path / "m", old=old), write_h5(tmp_path / "a.h5", old), tmp_path / "run"):
        cells = open_annotated(path)
        assert is_cell_path(path)
        assert np.array_equal(cells.X.toarray(), COUNTS)
        assert (list(cells.obs_names), list(cells.var_names)) == (BARCODES, ["NA", "CD4", "CD4"])
        assert old or cells.var.feature_types.iloc[2] == "Antibody Capture"


def test_samples_are_joined_and_given_their_metadata(tmp_path):
    write_matrix(tmp_path, "GSM1_")
    write_matrix(tmp_path / "later", counts=2 * COUNTS)
    (tmp_path / "metadata.csv").write_text("sample;day\nlater;6\nGSM1;2\n")
    cells = open_annotated(tmp_path)
    assert np.array_equal(cells.X.toarray(), np.r_[COUNTS, 2 * COUNTS])
    assert list(cells.obs.day) == [*"22226666"]
    assert cells.obs_names[4] == "later_AAAC-1"


@pytest.mark.parametrize(
    "inside", ["count/sample_filtered_feature_bc_matrix", "sample_filtered_feature_bc_matrix"]
)
def test_a_run_of_cellranger_multi_is_read_as_its_filtered_samples(tmp_path, inside):
    for run in ("a", "b"):
        write_matrix(tmp_path / run / "outs/multi/count/raw_feature_bc_matrix")
        write_matrix(tmp_path / run / "outs/filtered_feature_bc_matrix")
        for sample in ("day2", "day6"):
            write_matrix(tmp_path / run / "outs/per_sample_outs" / sample / inside)
    for folder in ("a", "a/outs", "a/outs/per_sample_outs"):
        assert is_cell_path(tmp_path / folder)
        assert list(open_annotated(tmp_path / folder).obs["sample"]) == ["day2"] * 4 + ["day6"] * 4
    assert set(open_annotated(tmp_path).obs["sample"]) == {"day2", "day6", "b_day2", "b_day6"}


def test_samples_may_differ_in_their_peaks_and_their_order_but_not_in_their_genes(tmp_path):
    write_matrix(tmp_path / "a")
    write_matrix(tmp_path / "b", features=[("chr1:1-9", "chr1:1-9", "Peaks"), FEATURES[1], FEATURES[0]])
    cells = open_annotated(tmp_path)
    assert list(cells.var_names) == ["NA", "CD4"]
    assert np.array_equal(cells.X.toarray(), np.r_[COUNTS[:, :2], COUNTS[:, [2, 1]]])
    write_matrix(tmp_path / "c", features=[*FEATURES[:2], ("E3", "CD8", "Gene Expression")])
    with pytest.raises(BibridgeError, match=r"genes that another sample lacks \(CD8\)"):
        open_annotated(tmp_path)


def test_empty_droplets_are_not_taken_for_cells(tmp_path):
    assert open_annotated(write_matrix(tmp_path / "a/raw_feature_bc_matrix")).n_obs == 4
    droplets = COUNTS * np.array([[500], [1], [1], [1]])
    with pytest.raises(BibridgeError, match="empty droplets"):
        open_annotated(write_matrix(tmp_path / "b/raw_feature_bc_matrix", counts=droplets))


def test_metadata_is_matched_by_barcode_and_aggregated_samples_by_number(tmp_path):
    write_matrix(tmp_path, barcodes=["A-1", "C-1", "A-2", "C-2"])
    (tmp_path / "metadata.csv").write_text('"","clone"\n"C-2","007"\n"A-1","1"\n"A-2",\n')
    with pytest.warns(BibridgeWarning, match="no row for 1 cells .C-1"):
        obs = open_annotated(tmp_path).obs
    assert list(obs["sample"]) == [*"1122"]
    assert obs.clone.dropna().to_dict() == {"A-1": "1", "C-2": "007"}


def test_damaged_and_foreign_files_name_their_cure(tmp_path):
    short = write_matrix(tmp_path / "short", barcodes=BARCODES[:3])
    cut = write_matrix(tmp_path / "cut")
    (cut / "matrix.mtx.gz").write_bytes((cut / "matrix.mtx.gz").read_bytes()[:-20])
    (write_matrix(tmp_path / "lacking") / "barcodes.tsv.gz").unlink()
    for name in ("seurat.rds", "text.h5"):
        (tmp_path / name).write_text("x")
    for path, message in {
        short: "3 features and 3 barcodes",
        cut: "as 10x counts",
        "lacking": "no barcodes.tsv.gz",
        "seurat.rds": r'write_h5ad\(readRDS\(".*seurat.rds"\), ".*seurat.h5ad"\)',
        "text.h5": "Cannot read",
    }.items():
        with pytest.raises(BibridgeError, match=message):
            open_annotated(tmp_path / path)
    assert not is_cell_path(tmp_path / "short" / "barcodes.tsv.gz")


@pytest.mark.filterwarnings("ignore:.*zarr")
def test_anndata_is_read_from_zarr_and_from_a_plain_h5(tmp_path):
    cells = anndata.AnnData(COUNTS.astype(float), {"day": [2, 2, 6, 6]})
    cells.write_zarr(tmp_path / "a.zarr")
    cells.write_h5ad(tmp_path / "a.h5")
    for name in ("a.zarr", "a.h5"):
        assert np.array_equal(open_annotated(tmp_path / name).X, COUNTS)


def test_whatever_an_anndata_holds_is_written(tmp_path):
    obs = {
        "gaps": ["a", np.nan, None, "b"],
        "nullable": pd.array(["a", None, "c", "d"], "string"),
        "truth": [True, None, False, True],
        "mixed": pd.Categorical([1, "x", 1, None]),
        "bins": pd.cut([1, 2, 3, 4], 2),
        "when": pd.to_datetime(["2020-01-02"] * 4),
        "share": pd.array([0.5, None, 1, 1], "Float64"),
        "cell": [*"wxyz"],
        "a": [1, 2, 3, 4],
        "a/b": [1, 2, 3, 4],
        7: [1, 2, 3, 4],
    }
    index = pd.Index(pd.array(BARCODES, "string"), name="cell")
    cells = anndata.AnnData(COUNTS.astype(float), pd.DataFrame(obs, index))
    cells.raw = cells
    cells.raw.var["_index"] = [*"abc"]  # SeuratDisk's exports have it.
    cells.obsm["my/table"] = pd.DataFrame(np.ones((4, 2), bool), cells.obs_names)
    cells.uns = {"runs": [{"n": 1}, {"n": 2}], "file": Path("a"), 3: (1, 2), "fine": {"x": 1.5}}
    before = cells.obs.copy()
    with pytest.warns(BibridgeWarning, match=r"obs\['when'\] is text.*'_index'\] is named '_index_'"):
        write_annotated(cells, tmp_path / "a.h5ad")
    pd.testing.assert_frame_equal(cells.obs, before)

    copy = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert list(copy.obs_names) == BARCODES
    assert np.array_equal(copy.obs.isna(), before.isna())
    assert copy.obs.dropna().iloc[0, :4].tolist() == ["a", "a", True, "1"]
    assert copy.obs.share.sum() == 2.5
    assert np.array_equal(copy.raw.X, COUNTS)
    assert copy.obsm["my|table"].shape == (4, 2)
    assert (copy.uns["runs"]["1"], copy.uns["file"], copy.uns["fine"]) == ({"n": 2}, "a", {"x": 1.5})


def test_names_stay_distinct():
    assert storable_names(["a/b", "a|b", ".", "_index", 1, "1"]) == [
        "a|b_",
        "a|b",
        "._",
        "_index_",
        "1",
        "1_",
    ]


@pytest.mark.skipif(os.name != "posix", reason="It limits the size of files.")
def test_a_full_disk_is_a_plain_error(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_annotated(anndata.AnnData(np.ones((100, 100))), tmp_path / "a.h5ad")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

import gzip

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from bibridge.modalities.table.reading import open_numbers, pick
from bibridge.modalities.table.writing import write_results
from bibridge.runtime.errors import BibridgeError, BibridgeWarning

VALUES = [[1.5, -2], [1234.25, 4], [5, 0.125]]
NAMES, IDS = ["a", "b"], ["x", "y", "z"]


def read_numbers(data, slot=None, flag="--source"):
    return pick(*open_numbers(data), slot, flag)


@pytest.fixture
def read(tmp_path):
    def read_text(text, slot=None):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_numbers(tmp_path / "table.csv", slot)

    return read_text


@pytest.mark.parametrize(
    ("text", "columns", "ids"),
    [
        ("a,b\n1.5,-2\n1234.25,4\n5,.125\n", NAMES, None),
        ("1.5,-2\n1234.25,4\n5,.125", None, None),
        ("0,1\n1.5,-2\n1234.25,4\n5,.125", ["0", "1"], None),
        ("x,1.5,-2\ny,1234.25,4\nz,5,.125", None, IDS),
        ("a;b\n1,5;\u22122\n1.234,25;4\n5;0,125", NAMES, None),
        ('a,b\n1.5,-2\n"1,234.25",4\n5,1.25E-1', NAMES, None),
        ("My results,,\n\n,a,b,\nx,1.5,-2,\ny,1 234.25,4,\nz,5,.125,\n,,,\n", NAMES, IDS),
        ("Title\n1.5,-2\n1234.25,4\n5,.125", None, None),
        ('"a"\t"b"\n"1"\t1.5\t-2\n"2"\t1234.25\t4\n"3"\t5\t.125', NAMES, ["1", "2", "3"]),
        ('"a" "b"\n"x" 1.5 -2\n"y" 1234.25 4\n"z" 5 .125', NAMES, IDS),
        ("a,b,\nx,1.5,-2,\ny,1234.25,4,\nz,5,.125,", NAMES, IDS),
        ("id,a,b\nx,1.5,-2,\ny,1234.25,4,\nz,5,.125,", NAMES, IDS),
        ("Results,,\n1.5,-2\n1234.25,4\n5,.125", None, None),
        ("Lab,North\nYear,2024\n\nid,a,b\nx,1.5,-2\ny,1234.25,4\nz,5,.125", NAMES, IDS),
        ("# a b\n1.5    -2\n1234.25 4\n5    .125", NAMES, None),
        (",a,patient_id,b\n0,1.5,7,-2\n1,1234.25,9,4\n2,5,8,.125", NAMES, ["7", "9", "8"]),
        ("gene,a,b\nx,1.5,-2\ny,1234.25,4\ngene,a,b\nz,5,.125", NAMES, IDS),
    ],
)
@pytest.mark.filterwarnings("error")
def test_text_as_people_save_it(read, text, columns, ids):
    table = read(text)
    assert (table.values.tolist(), table.columns, table.ids) == (VALUES, columns, ids)


@pytest.mark.parametrize(
    "text", ["a\n1.5\n2", ",a\nx,1.5\ny,2", "Title\n\na\n1.5\n2", "1.5\n2", 'a\n"1,5"\n2']
)
def test_a_single_column(read, text):
    assert read(text).values.tolist() == [[1.5], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,oops", r"table.csv, line 3 \(row 2\), column 'b': 'oops'"),
        ("a,b\noops,2\n3,4", "line 2 .*column 'a': 'oops'"),
        ("a,b\n1,NA\n3,NA", "line 2 .*column 'b': 'NA'"),
        ("a,b\n1,2\n3,-inf", "line 3 .*'-inf'"),
        ("a,b\n1,2\n3,4\n5", "line 4 .*an empty cell"),
        ("a,b\n$1,2\n$3,4", r"column 'a': '\$1'"),
        ("a,b\n1,2_0\n3,4", "'2_0'"),
        (",2.5,3\n1.5,2,3\n4.5,5,6", "line 1 .*an empty cell"),
        ("1.5,oops,3\n1.5,2,3\n4.5,5,6", "line 1 .*'oops'"),
        ("a,b\n1,2\n3,4\n5,6,7", "line 4: 3 cells"),
        ("a;b\n1,234;2\n3;4", "decimals or thousands"),
        ("a\n1,5\n2,25", "commas may be decimal"),
        ("a\n7,5\n3,25", "commas may be decimal"),
        ("a;b\n1.234;2.345\n3.456;4.567", "decimals or thousands"),
        ("a,b\n1.5,2,3\n4.5,5,6", "line 1 .*neither a row of numbers nor a name for each"),
        (",a,b\nunit,kg,m\nx,1,2\ny,3,4", "line 2 .*'kg'"),
        ("a,b", "no rows"),
    ],
)
def test_bad_cells_are_named(read, text, message):
    with pytest.raises(BibridgeError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n,\n3,4", "empty rows, at line 3"),
        ("a,day,b\n1,2024-01-02,2\n3,2024-01-02,4", "left out column 'day'"),
        ("a,kind,b\n1,cat,2\n3,dog,4", "left out column 'kind'"),
        ("id,a,b\nx,1,2\ny,3,4\nTotal,4,6", "line 4 .*which holds totals"),
    ],
)
def test_nothing_is_left_out_in_silence(read, text, message):
    with pytest.warns(BibridgeWarning, match=message):
        assert read(text).values.tolist() == [[1, 2], [3, 4]]


def test_columns_by_prefix_or_list(read):
    text = "in_1,in_2,out,outer,split\n1,2,3,,train\n4,5,6,7,test"
    assert read(text, "in_").columns == ["in_1", "in_2"]
    assert read(text, "out, in_2").values.tolist() == [[3, 2], [6, 5]]
    assert read(text, "out").splits == ["train", "test"]
    with pytest.raises(BibridgeError, match="--source to one of: in_1, in_2"):
        read(text, "rna")


def test_other_forms(tmp_path):
    frame = pd.DataFrame(VALUES, IDS, NAMES)
    frame.to_parquet(tmp_path / "t.parquet")
    pd.DataFrame({"v": VALUES}).to_parquet(tmp_path / "lists.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(frame.to_csv().encode()))
    np.save(tmp_path / "t.npy", frame.to_records(index=False))
    sparse.save_npz(tmp_path / "sparse.npz", sparse.coo_array(VALUES))
    for data in (
        frame,
        frame.astype("Float64"),
        frame.astype(str),
        tmp_path / "t.parquet",
        tmp_path / "t.csv.gz",
    ):
        table = read_numbers(data)
        assert (table.values.tolist(), table.columns, table.ids) == (VALUES, NAMES, IDS)
    assert read_numbers(tmp_path / "t.npy").columns == NAMES
    assert read_numbers(tmp_path / "lists.parquet").values.tolist() == VALUES
    assert read_numbers(tmp_path / "sparse.npz").values.toarray().tolist() == VALUES


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame, np.ma.masked_invalid])
def test_nan_in_memory_is_named(form):
    with pytest.raises(BibridgeError, match=r"row 2 \(index 1.*column 3 \(index 2\): NaN"):
        read_numbers(form(np.array([[1, 0, 3], [0, 5, np.nan]])))


def test_pickles_and_foreign_files_are_refused(tmp_path):
    objects = np.array([{"a": 1}], object)
    np.save(tmp_path / "objects.npy", objects)
    np.savez(tmp_path / "objects.npz", x=objects, y=np.ones(3))
    for name in ("bad.parquet", "bad.xlsx"):
        (tmp_path / name).write_text("a,b")
    for name, slot, message in [
        ("objects.npy", None, "unpickling"),
        ("objects.npz", "x", "slot 'x'.*unpickling"),
        ("objects.npz", "z", "one of: x, y"),
        ("bad.parquet", None, "as Parquet"),
        ("bad.xlsx", None, "as an Excel workbook"),
        ("none.csv", None, "is missing"),
    ]:
        with pytest.raises(BibridgeError, match=message):
            read_numbers(tmp_path / name, slot)
    assert read_numbers(tmp_path / "objects.npz", "y").values.shape == (3, 1)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".csv", ".tsv", ".parquet", ".h5ad"])
@pytest.mark.filterwarnings("ignore:.*left out column 'sample'")
def test_results_can_be_read_again(tmp_path, suffix):
    write_results(path := tmp_path / f"new/out{suffix}", np.array(VALUES)[:, None], ["a", "=b"], IDS)
    table = read_numbers(path)
    assert table.values.tolist() == VALUES
    assert (table.columns, table.ids) == ((None, None) if suffix == ".npy" else (["a", "=b"], IDS))
    assert list(path.parent.iterdir()) == [path]


@given(values=arrays(float, (2, 1, 3), elements=st.floats(allow_nan=False, allow_infinity=False)))
@pytest.mark.filterwarnings("ignore:.*left out column 'sample'")
def test_text_results_lose_no_digits(tmp_path_factory, values):
    write_results(path := tmp_path_factory.getbasetemp() / "digits.csv", values)
    assert np.array_equal(read_numbers(path).values, values[:, 0])


def test_each_sample_is_a_row_and_no_text_is_a_formula(tmp_path):
    values = np.arange(8.0).reshape(2, 2, 2)
    for name in ("out.csv", "out.h5ad"):
        write_results(tmp_path / name, values, ["sample", "@SUM(A1)"], ["=1+1", "-7"])
    frame = pd.read_csv(tmp_path / "out.csv")
    assert frame.columns.tolist() == ["id", "result_sample", "sample", "'@SUM(A1)"]
    assert frame.to_numpy().tolist()[1:3] == [["'=1+1", 1, 2, 3], ["-7", 0, 4, 5]]
    assert anndata.read_h5ad(tmp_path / "out.h5ad").obs["id"].tolist() == ["=1+1", "=1+1", "-7", "-7"]
    with pytest.raises(BibridgeError, match=r"ends in \.npy"):
        write_results(tmp_path / "out.xlsx", values)

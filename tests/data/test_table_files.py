import gzip

import openpyxl
import pytest

from bibridge.data.decoding import Decoder
from bibridge.data.table_files import read_tables


def cells_of(path):
    (table,) = read_tables(path, Decoder()).values()
    return [table.header, *(row.cells for row in table.body())]


def save_book(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_every_form_gives_the_same_rows(tmp_path):
    rows, text = [["name", "size"], ["é", "1.5"]], "Title\nname;size\né;1.5\n".encode()
    (tmp_path / "a.csv").write_bytes(text)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text))
    save_book(tmp_path / "a.xlsx", [["Title"], rows[0], ["é", 1.5]])
    assert [cells_of(path) for path in tmp_path.iterdir()] == [rows] * 3


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("one_x000D_\ntwo", "one\ntwo"),
        ("one_x000d_two_x000D_", "one\ntwo"),
        ("one_x000B_two", "one\vtwo"),
        ("tile_x0001_y1024_x1024_.png", "tile_x0001_y1024_x1024_.png"),
    ],
)
def test_a_workbooks_text_is_what_excel_shows(tmp_path, stored, shown):
    assert cells_of(save_book(tmp_path / "a.xlsx", [[stored, "b"], ["a", stored]])) == [
        [shown, "b"],
        ["a", shown],
    ]

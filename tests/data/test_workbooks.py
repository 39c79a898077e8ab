import openpyxl
import pytest

from bibridge.data.workbooks import read_workbook


def cells_of(path):
    (table,) = read_workbook(path).values()
    return [table.header, *(row.cells for row in table.body())]


def save_book(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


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

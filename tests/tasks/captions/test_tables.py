import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bibridge.data.delimited import decode_text, parse_table, read_table
from bibridge.runtime.errors import BibridgeError

HEADER = ["name", "text"]
cells = st.text(st.sampled_from('ab7 é猫,;|\t"\n\u2028'), min_size=1, max_size=12).map(str.strip).filter(bool)


@settings(max_examples=150)
@given(
    rows=st.lists(st.lists(cells, min_size=2, max_size=2), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    preamble=st.sampled_from(["", "\n\n", "My captions{0}\n{0}\n", "sep={0}\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_saved_table_reads_back(rows, separator, line_end, encoding, preamble, quoting):
    text = preamble.format(separator).replace("\n", line_end)
    for row in [HEADER, *rows]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        text += line.getvalue().removesuffix("\r\n") + line_end
    table = parse_table(decode_text(text.encode(encoding)), "table", lambda found: found == HEADER)
    assert [row.cells for row in table.rows()] == rows


@given(st.text(st.sampled_from('a,;"\n\r \t\0'), max_size=40))
def test_any_text_gives_rows_in_order_or_a_message(text):
    try:
        lines = [row.line for row in parse_table(text, "table").rows(with_header=True)]
    except BibridgeError as error:
        assert "empty" in str(error)
    else:
        assert lines and lines == sorted(set(lines))


def test_rows_know_their_lines_below_a_title():
    table = parse_table('Results;;\n\nx;y;z\n1,5;2;3\n;;\n"4\n";5;6\nx;y;z\n7;8;9', "table")
    assert table.header.cells == ["x", "y", "z"]
    assert [(row.line, row.cells[0]) for row in table.rows()] == [(4, "1,5"), (6, "4"), (9, "7")]


def test_a_stray_quotation_mark_swallows_no_rows():
    table = parse_table('name,text\na,"open\nb,"Stop" sign\nc,"x, y" \nd,5" disk\n', "table")
    assert [row.cells[1] for row in table.rows()] == ['"open', '"Stop" sign', "x, y", '5" disk']


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("piñata at 25°C", "cp1252"),
        ("it\u2019s smørrebrød for €5", "cp1252"),
        ("кошка сидит дома", "cp1251"),
        ("猫がテーブルの上に座っている", "shift_jis"),
        ("a cat on a mat", "utf-16-le"),
    ],
)
def test_encodings(text, encoding):
    assert decode_text(text.encode(encoding)) == text


def test_binary_files_are_refused(tmp_path):
    (tmp_path / "table.csv").write_bytes(bytes(range(256)) * 9 + b"\0")
    with pytest.raises(BibridgeError, match="UTF-8"):
        read_table(tmp_path / "table.csv")

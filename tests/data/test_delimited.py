import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import parse_table, unguarded, write_rows
from bibridge.runtime.errors import BibridgeError, BibridgeWarning

pytestmark = pytest.mark.filterwarnings("error")
HEADER = ["name", "text"]
cells = st.text(st.sampled_from('ab7 é猫,;|\t"\n\u2028'), min_size=1, max_size=12).map(str.strip).filter(bool)


@settings(max_examples=150)
@given(
    rows=st.lists(st.lists(cells, min_size=2, max_size=2), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    preamble=st.sampled_from(["", "\n\n", "My captions{0}\n{0}\n", "sep={0}\n", "```csv\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_saved_table_reads_back(rows, separator, line_end, encoding, preamble, quoting):
    text = preamble.format(separator).replace("\n", line_end)
    for row in [HEADER, *rows]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        text += line.getvalue().removesuffix("\r\n") + line_end
    table = parse_table(Decoder().decode(text.encode(encoding), "t"), "t", lambda found: found == HEADER)
    assert [row.cells for row in table.body()] == rows


@given(st.text(st.sampled_from('a,;"\n\r \t\0'), max_size=40))
def test_any_text_gives_rows_in_order_or_a_message(text):
    try:
        lines = [row.line for row in parse_table(text, "table").rows]
    except BibridgeError as error:
        assert "empty" in str(error)
    else:
        assert lines and lines == sorted(set(lines))


def test_rows_know_their_lines_below_a_title():
    table = parse_table('Results;;\n\nx;y;z\n1,5;2;3\n;;\n"4\n";5;6\nx;y;z\n7;8;9', "table")
    assert table.header == ["x", "y", "z"]
    assert [(row.line, row.cells[0]) for row in table.body()] == [(4, "1,5"), (6, "4"), (9, "7")]


def test_a_stray_quotation_mark_swallows_no_rows():
    table = parse_table('name,text\na,"open\nb,"Stop" sign\nc,"x, y" \nd,5" disk\n', "table")
    assert [row.cells[1] for row in table.body()] == ['"open', '"Stop" sign', "x, y", '5" disk']


def test_too_many_columns_are_refused():
    with pytest.raises(BibridgeError, match="limit is 1,000,000 columns"):
        parse_table("1," * 1_000_001, "table")


@settings(max_examples=200)
@given(st.text(st.sampled_from("=+-@'\"1a ;,\t\r\n\uff1d"), max_size=5), st.sampled_from(",\t"))
def test_what_is_written_is_no_formula_and_reads_back(text, separator):
    write_rows(file := io.StringIO(newline=""), [HEADER, ["x", text]], separator)
    file.seek(0)
    written = list(csv.reader(file, delimiter=separator))[1][1]
    assert not written.lstrip().startswith(tuple("=+-@\uff1d")) or written.strip()[1:].isdigit()
    assert unguarded(parse_table(file.getvalue(), "table").body()[0].cells[1]) == text.strip()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("un niño pequeño con su perro", "cp1252"),
        ("a dog runs on the grass\n" * 40 + "a piñata at 25°C for £5", "cp1252"),
        ("it\u2019s smørrebrød for €5", "cp1252"),
        ("a man\u2019s hat", "cp1252"),
        ("id,höhe\n" + "s1,1.5\n" * 30, "cp1252"),
        ("mały żółty pies śpi na łące", "cp1250"),
        ("žlutý kůň běží přes řeku", "cp1250"),
        ("кот спит", "cp1251"),
        ("雪地里的红狐狸", "gb18030"),
        ("猫がテーブルの上に座っている", "cp932"),
    ],
)
def test_a_code_page_is_read_and_named_once(text, encoding):
    decoder = Decoder()
    with pytest.warns(BibridgeWarning, match="read as .*--encoding") as caught:
        assert [decoder.decode(text.encode(encoding), name) for name in "ab"] == [text, text]
    assert len(caught) == 1
    # Several code pages may give the same text.
    assert text.encode(encoding).decode(re.search(r"read as (\S+),", str(caught[0].message))[1]) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize(
    "text", ["a café on a mat", "a,+ABCDEFGH-,b", "GIF89a is a format", "x" * 300_000 + "é"], ids=len
)
def test_unicode_is_read_in_silence_whatever_the_flag_says(text, encoding):
    assert Decoder().decode(text.encode(encoding), "t") == text
    assert Decoder("cp1250").decode(text.encode(encoding), "t") == text


def test_the_flag_settles_a_guess():
    assert Decoder("cp1257").decode("šuo bėga".encode("cp1257"), "t") == "šuo bėga"
    assert Decoder("cp1252").decode("a £5 note".encode("cp1252"), "t") == "a £5 note"
    mixed = "un café\n".encode() * 5 + "du thé\n".encode("cp1252")
    with pytest.warns(BibridgeWarning, match="gives 'caf.©"):
        Decoder().decode(mixed, "t")
    with pytest.raises(BibridgeError, match="t, line 6, is not text in utf-8"):
        Decoder("utf-8").decode(mixed, "t")
    for name in ("klingon", "hex"):
        with pytest.raises(BibridgeError, match=f"no encoding '{name}'"):
            Decoder(name)


def test_binary_files_are_refused():
    with pytest.raises(BibridgeError, match="UTF-8"):
        Decoder().decode(bytes(range(256)) * 9 + b"\0", "t")

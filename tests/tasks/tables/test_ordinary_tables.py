"""Tables as people keep them give the numbers and the pairs that clean ones do, or else a message."""

import csv
import gzip
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bibridge
from bibridge import BibridgeError, BibridgeWarning
from bibridge.config.recipe import recipe_type
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.reading import open_numbers, pick
from bibridge.modalities.table.settings import Reading, TableSettings
from bibridge.tasks.tables.table_data import prepare_tables

pytestmark = pytest.mark.filterwarnings("error::bibridge.BibridgeWarning")
ROWS = range(1, 21)
SHUFFLED = np.random.default_rng(0).permutation(ROWS).tolist()
VALUES = np.random.default_rng(0).uniform(1, 2, (20, 3)).round(2)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, name="table.csv"):
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        file.write(text)
    return name


def read(data, slot=None, **flags):
    return pick(*open_numbers(data, reading=Reading(**flags)), slot, "--source", Reading(**flags))


def lines(values=VALUES, ids=True):
    return "".join(f"s{n}," * ids + ",".join(map(str, row)) + "\n" for n, row in enumerate(values))


def paired(source, target, **settings):
    """Each argument is a header and the format of row n. Rightly paired, y is x + 0.25."""
    files = [
        save(header + "\n" + "".join(row.format(n=n, v=n + part) + "\n" for n in order), name)
        for (header, row), order, part, name in [
            (source, ROWS, 0.5, "a.csv"),
            (target, SHUFFLED, 0.75, "b.csv"),
        ]
    ]
    return prepare_tables(tuple(files), recipe_type()(tables=settings))


def assert_paired_rightly(data):
    assert (data.source.columns, data.target.columns) == (["x"], ["y"])
    assert (data.target.values - data.source.values == 0.25).all()
    assert data.paired_by.startswith("id")


@settings(max_examples=80)
@given(
    seed=st.integers(0, 999),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " .", ",,"]),
    grouping=st.sampled_from(["", "mark", "\xa0", "'"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Results\n\n", "# Exported today\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ids=st.booleans(),
    padding=st.booleans(),
    packed=st.booleans(),
)
def test_numbers_in_any_dialect_read_back(
    tmp_path_factory, seed, dialect, grouping, line_end, encoding, title, quoting, ids, padding, packed
):
    random, (separator, mark) = np.random.default_rng(seed), dialect
    values = (random.normal(size=(12, 4)) * [1, 1e2, 1e4, 1e7]).round(2)
    grouping = ",."[mark == ","] if grouping == "mark" else grouping
    marks = str.maketrans({",": grouping if separator != " " else "", ".": mark})
    names = ["höhe", "b", "c", "d"]
    rows = [
        [f"s{n}"] * ids + [f"{value:,.2f}".translate(marks) for value in row] for n, row in enumerate(values)
    ]
    text = io.StringIO()
    text.write(title.replace("\n", line_end))
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows(row + [""] * padding for row in [["id"] * ids + names, *rows])
    path = tmp_path_factory.getbasetemp() / ("dialect.csv.gz" if packed else "dialect.csv")
    # Excel's "CSV (Macintosh)" is the one form that ends lines with CR alone.
    content = text.getvalue().encode("mac-roman" if (encoding, line_end) == ("cp1252", "\r") else encoding)
    path.write_bytes(gzip.compress(content) if packed else content)
    with warnings.catch_warnings(record=True) as said:
        warnings.filterwarnings("always", ".*was read as")
        table = read(path)
    # One letter cannot settle a code page, but a wrong guess must be shown to the user.
    assert table.columns[0] == names[0] or table.columns[0] in str(said[0].message)
    assert (table.columns[1:], table.values.tolist()) == (names[1:], values.tolist())
    assert table.ids == ([f"s{n}" for n in range(12)] if ids else None)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (("id,x", "{n:04},{v}"), ("id,y", "{n},{v}")),
        (("id,x", "{n},{v}"), ("ID,y", "{n}.0,{v}")),
        (("patient,x", "{n:04},{v}"), ("y,subject", "{v},{n:04}")),
        (("id,x", "é{n},{v}"), ("id,y", "E\u0301{n},{v}")),
    ],
)
def test_ids_are_the_same_however_they_were_saved(source, target):
    assert_paired_rightly(paired(source, target))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (("patient,x", "{n},{v}"), ("patient,y", "{n},{v}")),
        (("x,Nr", "{v},70{n}"), ("y,plot", "{v},70{n}")),
        (("patient,x", "{n:04},{v}"), ("patient,y", "{n},{v}")),
        (("x,site", "{v},p{n}"), ("y,site", "{v},p{n}")),
    ],
)
def test_a_column_that_both_tables_share_holds_ids(source, target):
    with pytest.warns(BibridgeWarning, match="read as ids|left out column 'site'"):
        assert_paired_rightly(paired(source, target))


def test_flags_say_whether_a_column_holds_ids():
    source, target = ("rank,x", "{n},{v}"), ("place,y", "{n},{v}")
    assert_paired_rightly(paired(source, target, id_column="rank,place"))
    by_position = paired(source, target, pair_by="position")
    assert (by_position.target.columns, by_position.target.values[:, 0].tolist()) == (
        ["place", "y"],
        SHUFFLED,
    )
    with pytest.raises(BibridgeError, match="no such column.*could be ids: rank, place"):
        paired(source, target, id_column="rnak")
    with pytest.raises(BibridgeError, match="b.csv has no column 'rank'"):
        paired(source, ("y", "{v}"), id_column="rank")
    with pytest.raises(BibridgeError, match="ids of the rows disagree"):
        paired(source, ("rank,y", "9{n}9,{v}"), id_column="rank")
    unnamed = paired(("", "{n},{v}"), ("", "{n},{v}"), id_column="1")
    assert (unnamed.target.values - unnamed.source.values).tolist() == [[0.25]] * 20


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (("id,x", "{n},{v}"), ("id,y", "s{n},{v}"), "ids of the rows disagree"),
        (("x", "{v}"), ("patient,y", "{n},{v}"), "'patient' looks like ids.*not in order"),
        (("name,x", "s{n!s:.1},{v}"), ("name,y", "s{n!s:.1},{v}"), "'name'.*ids repeat"),
        (("x,rank", "{v},{n}"), ("y,rank", "{v},{n}"), "'rank', but in another order"),
        (("x,time", "{v},{n}.5"), ("y,time", "{v},{n}.5"), "'time', but in another order"),
        (("patient,x", "{n!s:.1},{v}"), ("patient,y", "{n!s:.1},{v}"), "'patient', but in another order"),
    ],
)
def test_doubtful_pairing_by_position_is_refused_unless_asked_for(source, target, message):
    with pytest.raises(BibridgeError, match=f"{message}.*pair_by=position"):
        paired(source, target)
    assert paired(source, target, pair_by="position").paired_by.startswith("position")


def test_empty_rows_in_different_places_are_not_paired_across():
    with pytest.warns(BibridgeWarning), pytest.raises(BibridgeError, match="empty rows in different places"):
        prepare_tables((save("x\n1\n\n3\n4", "a.csv"), save("y\n1\n2\n\n4", "b.csv")), recipe_type()())


def test_a_model_keeps_its_id_column_and_commands_say_how_rows_were_paired(cli, monkeypatch):
    monkeypatch.setattr("bibridge.training.log.LossLog.plot", lambda *_: None)
    paired(("patient,höhe", "{n},{v}"), ("patient,y", "{n},{v}"), id_column="patient")
    data = ("--source", "a.csv", "--target", "b.csv")
    assert "Paired by: id ('patient')" in cli("inspect", *data, "--id-column", "patient")[1]
    assert "paired by id" in cli("train", *data, "--id-column", "patient", "--out", "m", "--steps", 2)[2]
    assert "paired by id" in cli("evaluate", *data, "--model", "m", "--count", 2, "--steps", 2)[2]
    with open("new.csv", "wb") as file:  # noqa: PTH123
        file.write("HÖHE;patient\n1,500;77\n".encode("mac_roman"))
    translate = (
        "translate",
        "new.csv",
        "--model",
        "m",
        "--out",
        "out.csv",
        "--steps",
        2,
        "--encoding",
        "mac_roman",
    )
    assert "--decimal comma" in cli(*translate)[2]
    assert cli(*translate, "--decimal", "comma")[0] == 0
    assert pd.read_csv("out.csv")["patient"].tolist() == [77]


def test_a_path_pairs_with_an_array():
    report = bibridge.inspect(source=save("id,a,b,c\n" + lines()), target=VALUES[:, :2], encoding="cp1250")
    assert (report["pairs"], report["paired_by"]) == (20, "position, since the target has no ids")


@pytest.mark.parametrize(
    ("header", "ids"),
    [
        ("Country,2019,2020,2021", True),
        ("2021,2020,2019", False),
        ("400.5,401,402.5", False),
        ("Probe,0,24,48", True),
        ("7157,672,1956", False),
    ],
)
def test_a_header_of_numbers(header, ids):
    name, names = save(f"{header}\n{lines(ids=ids)}"), header.split(",")[ids:]
    with pytest.warns(BibridgeWarning, match="names of the columns.*--no-header"):
        guessed = read(name)
    for table in (guessed, read(name, header=True), read(name, known_columns=[names])):
        assert (table.columns, table.values.tolist()) == (names, VALUES.tolist())
    assert len(read(name, header=False)) == 21


def test_a_first_row_that_is_only_a_little_odd_needs_the_flag():
    with pytest.raises(BibridgeError, match="unlike the rows below.*--no-header"):
        read(save("1,3,2\n" + lines(VALUES * 2 - 1, ids=False)))
    assert len(read("table.csv", header=False)) == 21
    for values in (
        np.arange(60).reshape(20, 3),
        np.c_[2000:2020, 1990:2010],
        np.sort(VALUES),
        np.r_[np.zeros((1, 3)), VALUES],
    ):
        assert read(save(lines(values, ids=False))).values.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a;b\n1.234;2\n987;4", [1234, 987]),
        ("a,b\n12.500,2\n987,4", [12500, 987]),
        ("a;b;c;d\n1.234;2,5;1.5;x\n2.345;4;2;y", [1234, 2345]),
    ],
)
def test_a_point_that_may_mark_thousands_needs_the_flag(text, values):
    with warnings.catch_warnings(), pytest.raises((BibridgeError, BibridgeWarning), match="--decimal comma"):
        read(save(text), "a")
    assert read("table.csv", "a", decimal="comma").values[:, 0].tolist() == values
    assert read("table.csv", "a", decimal="point").values[0, 0] == values[0] / 1000


def test_notes_are_no_evidence_of_the_decimal_mark_and_spaces_may_group():
    assert read(save('a,note\n1.234,"1,5"\n2.345,none of it'), "a").values[:, 0].tolist() == [1.234, 2.345]
    assert read(save("sales\n1 234\n12 345")).values.tolist() == [[1234], [12345]]


@pytest.mark.parametrize("first", ["1.5,,", ",,3", "1.5,2", "NA,2,"])
def test_a_first_row_with_gaps_is_not_dropped(first):
    with pytest.raises(BibridgeError, match="line 1 .*(is not a finite number|unlike the rows below)"):
        read(save(f"{first}\n{lines(ids=False)}"))


@pytest.mark.parametrize("form", ["csv", "xlsx", "frame"])
@pytest.mark.parametrize(
    ("top", "bottom"),
    [
        ({}, {"Mean": "mean", "SD": "std"}),
        ({}, {"Yhteensä": "sum"}),
        ({}, {"": "sum"}),
        ({"Total": "sum"}, {}),
        ({"Average": "mean"}, {}),
    ],
)
def test_rows_of_totals_and_means_are_left_out(form, top, bottom):
    frame = pd.DataFrame(VALUES, [f"s{n}" for n in ROWS], [*"abc"])
    above, below = (
        frame.agg([*rows.values()]).set_axis([*rows]).round(3) if rows else None for rows in (top, bottom)
    )
    data = pd.concat([above, frame, below]).rename_axis("plot").reset_index()
    if form != "frame":
        (data.to_csv if form == "csv" else data.to_excel)(data := f"table.{form}", index=False)
    with pytest.warns(BibridgeWarning, match="left out .*totals or means"):
        table = read(data)
    assert (table.values.tolist(), table.ids) == (VALUES.tolist(), frame.index.tolist())


def test_rows_that_only_sound_like_summaries_are_kept():
    assert len(read(save("name,a,b,c\n" + lines() + "Max,1,2,1\nSD,2,1,1"))) == 22
    with pytest.raises(BibridgeError, match="line 2 .*labelled as a total"):
        read(save("name,a,b,c\nTotal,1.5,1.1,1.9\n" + lines()))


def test_workbooks():
    frame = pd.DataFrame({"id": ["007", "010"], "a": [1.234, 987], "day": pd.to_datetime(["2024-01-02"] * 2)})
    with pd.ExcelWriter("one.xlsx") as book:
        pd.DataFrame({"About": ["my data"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, startrow=2, startcol=1, index=False)
    table = read("one.xlsx", "a")
    assert (table.ids, table.values.tolist()) == (["007", "010"], [[1.234], [987]])
    with pd.ExcelWriter("two.xlsx") as book:
        for title, order in (("before", [*range(20)]), ("after", [n - 1 for n in SHUFFLED])):
            pd.DataFrame(VALUES, [f"s{n}" for n in ROWS], [*"abc"]).iloc[order].to_excel(
                book, sheet_name=title
            )
    data = prepare_tables("two.xlsx", recipe_type()(tables={"source": "before", "target": "after"}))
    assert data.source.values.tolist() == data.target.values.tolist() == VALUES.tolist()


@pytest.mark.parametrize("suffix", [None, ".xlsx"])
def test_numbers_stored_as_text_follow_their_table_and_stored_numbers_do_not(suffix):
    frame = pd.DataFrame(
        {"mass": ["4.007,61", "2,5"], "count": ["1.723", 413], "mixed": ["1,5", 1.234], "stored": [1.723, 2]}
    )
    if suffix:
        frame.to_excel("table.xlsx", index=False)
    table = read("table.xlsx" if suffix else frame)
    assert table.values.tolist() == [[4007.61, 1723, 1.5, 1.723], [2.5, 413, 1.234, 2]]


def test_a_fill_value_that_would_overflow_is_not_trained_on():
    with pytest.raises(BibridgeError, match=r"as large as 1.8e\+308.*stands for a missing value"):
        prepare_tables(
            (VALUES, np.r_[VALUES[1:], [[1, 1, -1.797e308]]]), recipe_type()(tables={"fill_values": "keep"})
        )


def test_columns_match_in_either_unicode_form():
    codec = TableCodec.fit(read(save("id,höhe,b,B\n" + lines())), TableSettings())
    assert codec.read(save("id,ho\u0308he,B,b\n" + lines())).values.tolist() == VALUES[:, [0, 2, 1]].tolist()
    assert read("table.csv", "hö").values.tolist() == VALUES[:, :1].tolist()


def test_pixels_are_not_logged_and_counts_are():
    random = np.random.default_rng(0)
    photographs = random.integers(0, 256, (60, 12))
    digits = photographs // 15 * (random.random((60, 12)) < 0.3)
    dark = np.minimum(random.exponential(50, (600, 12)), 255).round()
    counts = random.negative_binomial(1, 0.02, (60, 12))

    def logged(values, logs):
        return TableCodec.fit(read(values), TableSettings(logs=logs)).logged

    assert not any(logged(pixels, "counts").any() for pixels in (photographs, digits, dark))
    assert logged(counts, "counts").all() and not logged(counts, "none").any()
    assert logged(photographs, "whole-numbers").all()

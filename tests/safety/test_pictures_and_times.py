"""Paired pictures and time courses meet the same mishaps as other data, and end in the same messages."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_pictures import SMALL, write_pairs

import bibridge
from bibridge import BibridgeError, BibridgeWarning
from bibridge.modalities.cell.times import place_among


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("pairs"), count=4)


@pytest.fixture(scope="module")
def model(folders, tmp_path_factory, no_loss_plots):
    bibridge.train(**folders, out=(out := tmp_path_factory.mktemp("model")), steps=1, set=SMALL, device="cpu")
    return out


def test_pictures_of_an_unknown_format_are_not_passed_over_in_silence(folders):
    sides = {name: Path(shutil.copytree(folder, name)) for name, folder in folders.items()}
    for folder in sides.values():
        for name in ("lost.jxl", "00.psd", "notes.txt"):
            (folder / name).write_bytes(b"\xff\x0a")
    with pytest.warns(BibridgeWarning, match="left out lost.jxl, as no such format is read"):
        assert bibridge.inspect(**sides)["pairs"] == 4


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_table_of_pairs_as_people_save_it(folders, suffix):
    paths = [sorted(map(str, folder.iterdir())) for folder in folders.values()]
    frame = pd.DataFrame({"Ho\u0308he": paths[0], "Photo": paths[1]})
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(table := f"pairs{suffix}", index=False)
    report = bibridge.inspect(table, source="Photo", target="höhe")
    assert (report["pairs"], report["source"]) == (4, "colour pictures")


def test_naming_a_column_of_captions_makes_two_columns_of_pictures_captioned_images(folders):
    mask, photo = (folder / "00.png" for folder in folders.values())
    Path("table.csv").write_text(f"image,mask,story\n{photo},{mask},two boxes\n")
    report = bibridge.inspect("table.csv", text_column="story")
    assert (report["format"], report["pairs"]) == ("CSV table", 1)


@pytest.mark.parametrize("flag", ["--to", "--caption", "--mask"])
def test_an_edit_replaces_none_of_its_inputs(refused, model, folders, flag):
    mine = shutil.copy(folders["source"] / "01.png", "mine.png")
    flags = {"--to": folders["source"] / "02.png", flag: mine, "--out": mine, "--model": model}
    command = [
        "edit",
        folders["target"] / "00.png",
        "--overwrite",
        *(x for item in flags.items() for x in item),
    ]
    assert "mine.png is the input" in refused(*command)


def test_a_long_caption_is_not_taken_for_a_path(refused):
    Path("old.png").touch()
    assert "already exists" in refused("edit", "a.png", "--to", "~cat " * 99, "--out", "old.png")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out x.heic", "x.heic cannot be written"),
        ("--out x.csv", "x.csv is the name of a file"),
        ("--out x --count 1000000000", "the limit is 100,000"),
        ("--out x --id-column id", "--id-column cannot be used with a model of paired pictures"),
        ("--out x --encoding cp1250", "--encoding"),
        ("--out x --to-time 3", "--to-time cannot be used with"),
    ],
)
def test_translating_pictures_refuses_before_the_work(refused, model, folders, flags, message):
    assert message in refused("translate", folders["source"] / "00.png", "--model", model, *flags.split())
    assert not list(Path().iterdir())


def cells_at(times):
    counts = np.random.default_rng(0).poisson(2, (len(times), 20)).astype(np.float32)
    return anndata.AnnData(counts, pd.DataFrame({"time": times}, [f"c{n}" for n in range(len(times))]))


def test_a_pseudotime_is_not_a_time_course():
    with pytest.raises(BibridgeError, match="is 300, and the limit is 200 times .* Group them"):
        bibridge.inspect(cells_at(np.linspace(0, 1, 300)), times="all")


def test_a_wrong_time_is_traced_to_its_flag():
    with pytest.raises(BibridgeError, match=r"No cell has the time 5 \(--times\)"):
        bibridge.inspect(cells_at([2, 4, 6] * 9), times="2,5,")


def test_cells_without_a_time_are_counted():
    with pytest.warns(BibridgeWarning, match=r"30 cells have no time in obs\['time'\]"):
        report = bibridge.inspect(cells_at(["D10", "D2", None, "D4"] * 30), times="all")
    assert report["times"] == "time D2 to D4 to D10"


@settings(max_examples=200)
@given(st.lists(st.text(st.sampled_from("0129.,-_ dhE²٣"), max_size=4), min_size=3, max_size=4))
def test_any_time_is_placed_within_the_course_or_refused(labels):
    try:
        assert 0 <= place_among(labels[1:], labels[0], "--to-time") <= len(labels) - 2
    except BibridgeError as error:
        assert "--to-time" in str(error)

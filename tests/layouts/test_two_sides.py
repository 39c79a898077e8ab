"""The layouts serve two sides in files as they serve a file and its texts."""

import io
import itertools
import json
import re
from pathlib import Path

import pandas as pd
import pytest
import torch
from caption_files import png, read, tar_bytes, write
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toy_pictures import photo

import bibridge
from bibridge import BibridgeError
from bibridge.data.sources import Skip
from bibridge.layouts import formats
from bibridge.layouts.formats import tars
from bibridge.layouts.layout import all_layouts
from bibridge.layouts.two_folders import paired_names
from bibridge.plugins import register_network
from bibridge.tasks.pictures.reading import has_two_picture_columns, names_pictures, open_pictures
from bibridge.tasks.pictures.settings import PictureSettings

pytestmark = pytest.mark.filterwarnings("error::bibridge.BibridgeWarning")
FILES = {"in/1.png": 1, "in/2.png": 2, "out/1.png": 11, "out/2.png": 12}
ROWS = [{"a": f"in/{n}.png", "b": f"out/{n}.png"} for n in (1, 2)]
FIELDS = {f"{n}.{side}.png": n + shift for n in (1, 2) for side, shift in (("in", 0), ("out", 10))}


def pairs(data, **settings):
    """The shades of each pair, or the reason of a skip."""
    things = open_pictures(data, PictureSettings(**settings)).read()
    shades = {png(shade): shade for shade in (1, 2, 11, 12)}
    return [
        thing.reason
        if isinstance(thing, Skip)
        else tuple(
            shades[each if isinstance(each, bytes) else Path(each).read_bytes()] for each in thing.contents
        )
        for thing in things
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"0.tar": tar_bytes(FIELDS)},
        {"0.tar.gz": tar_bytes(FIELDS, "w:gz")},
        FILES | {"metadata.csv": pd.DataFrame(ROWS).to_csv(index=False)},
        FILES | {"metadata.jsonl": "\n".join(map(json.dumps, ROWS))},
        {"0.parquet": pd.DataFrame(ROWS).map(lambda name: png(FILES[name])).to_parquet()},
    ],
    ids=["tar", "gzip", "csv", "jsonl", "parquet"],
)
def test_picture_pairs_need_no_flag(tmp_path, files):
    assert has_two_picture_columns(write(tmp_path, files))
    assert pairs(tmp_path) == [(1, 11), (2, 12)]


@pytest.mark.parametrize("members", [FIELDS, FILES], ids=["fields", "folders"])
@pytest.mark.parametrize("window", [1, 1000])
def test_flags_name_the_sides_in_a_tar(tmp_path, monkeypatch, members, window):
    monkeypatch.setattr(tars, "WINDOW_SAMPLES", window)
    alone = {name.replace("1", "3"): 1 for name in list(members)[:1]}
    tar = write(tmp_path, {"0.tar": tar_bytes(members | alone)}) / "0.tar"
    assert names_pictures(tar, {"source": "out", "target": "in"})
    assert sorted(pairs(tar, source="out", target="in"), key=str) == [(11, 1), (12, 2), "no partner"]


def test_a_parquet_file_whose_rows_are_all_damaged_is_reported_as_such(tmp_path):
    whole = pd.DataFrame({"a": [png(1)], "b": [png(2)]}).to_parquet()
    write(tmp_path, {"0.parquet": whole[:4] + b"\xff" * 20 + whole[24:]})
    assert pairs(tmp_path / "0.parquet") == ["Parquet file cut off or damaged"]


def test_a_tar_with_captions_is_no_picture_pair(tmp_path):
    assert not has_two_picture_columns(write(tmp_path, {"0.tar": tar_bytes({"1.txt": "x"} | FIELDS)}))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{}_input.png", "{}_gt.tif"),
        ("{:04}x4.png", "{:04}.png"),
        ("img_{}.jpg", "mask_{}.png"),
        ("bonn/bonn_{}_leftImg8bit.png", "bonn/bonn_{}_gtFine_color.png"),
        ("s{}_t1.png", "s{}_t2.png"),
    ],
)
@given(st.sets(st.integers(0, 120), min_size=3, max_size=9), st.sets(st.integers(0, 120), max_size=2))
def test_names_are_paired_through_their_affixes(first, second, shared, extra):
    found, alone = paired_names([first.format(n) for n in shared | extra], [second.format(n) for n in shared])
    assert sorted(found) == sorted((first.format(n), second.format(n)) for n in shared)
    assert sorted(name for _, name, _ in alone) == sorted(first.format(n) for n in extra - shared)


def test_a_number_is_never_cut_to_make_a_pair():
    assert paired_names(["10_in.png", "20_in.png"], ["1_gt.png", "2_gt.png"])[0] == []


def test_two_sides_are_not_taken_for_classes(tmp_path):
    with pytest.raises(BibridgeError, match="input and target.*same names.*--source"):
        read(write(tmp_path, {f"{side}/{n}.png": n for side in ("input", "target") for n in (1, 2)}))


def test_a_new_layout_is_one_file(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    write(
        tmp_path, {"code/equations.py": re.search(r"a file layout.*?```python(.*?)```", page, re.DOTALL)[1]}
    )
    write(
        tmp_path / "data",
        FILES | {"t.eq": "image=in/1.png;text=a cat", "p/p.eq": "a=../in/2.png;b=../out/2.png"},
    )
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path / "code")])
    all_layouts.cache_clear()
    try:
        assert read(tmp_path / "data" / "t.eq") == ([(1, ("a cat",), None)], [])
        assert pairs(tmp_path / "data" / "p" / "p.eq") == [(2, 12)]
    finally:
        all_layouts.cache_clear()


def test_picture_pairs_in_a_tar_train_a_plug_in_network(tmp_path, no_loss_plots):
    @register_network("two-sides-convolution")
    class Convolution(nn.Module):
        def __init__(self, shape):
            super().__init__()
            self.layer = nn.Conv2d(2 * shape[0], shape[0], 3, padding=1)

        def forward(self, state, t, source, mode):
            return self.layer(torch.cat([state, source], 1))

    members = {}
    for seed, side in itertools.product(range(6), (0, 1)):
        photo(seed + 10 * side).save(file := io.BytesIO(), "PNG")
        members[f"{seed}.{'ab'[side]}.png"] = file.getvalue()
    tar = write(tmp_path, {"0.tar": tar_bytes(members)}) / "0.tar"
    settings = {"network.kind": "two-sides-convolution", "train.batch_size": 2}
    pipe = bibridge.train(tar, tmp_path / "model", steps=2, set=settings)
    assert pipe.translate([photo(0, (40, 24))], steps=2)[0].size == (40, 24)

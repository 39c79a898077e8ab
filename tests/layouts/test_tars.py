import json
import tracemalloc
from unittest.mock import patch

import pytest
from caption_files import png, read, tar_bytes, write
from hypothesis import given
from hypothesis import strategies as st

from bibridge.layouts.formats import tars
from bibridge.modalities.picture.field import PictureField
from bibridge.runtime.errors import BibridgeError, BibridgeWarning
from bibridge.tasks.captions.reading import open_source

parts = map(st.sampled_from, [["", "./"], ["", "d/"], "aA0é ", ["", *"aA0é "], ["", ".0", ".1"]])
stems = st.lists(st.tuples(*parts).map("".join), min_size=1, max_size=6)
modes = st.sampled_from(["w", "w:gz"])


@given(stems.map(lambda found: {s.removeprefix("./"): s for s in found}), modes, st.randoms(), st.booleans())
def test_any_naming_and_order(tmp_path_factory, stems, mode, random, narrow):
    members = []
    for shade, stem in enumerate(stems.values()):
        caption = random.choice([(".txt", f"c{shade}"), (".json", json.dumps({"caption": f" c{shade} "}))])
        members += [(stem + random.choice([".png", ".JPG"]), shade), (stem + caption[0], caption[1])]
    random.shuffle(members)
    folder = write(tmp_path_factory.mktemp("tar"), {"shard": tar_bytes(members, mode)})
    with patch.object(tars, "WINDOW_SAMPLES", 1 if narrow else 1000):
        assert read(folder / "shard") == ([(n, (f"c{n}",), None) for n in range(len(stems))], [])


@given(modes, st.integers(0, 999))
def test_a_cut_is_always_reported_and_never_shortens_a_caption(tmp_path_factory, mode, permille):
    members = {
        f"{n}.{kind}": n if kind == "png" else f"{n}" * 400 for n in range(4) for kind in ("png", "txt")
    }
    whole = tar_bytes(members, mode)
    cut = (8 * 1024 if mode == "w" else len(whole)) * permille // 1000
    entries, skips = read(write(tmp_path_factory.mktemp("tar"), {"0.tar": whole[:cut]}))
    assert entries == [(n, (f"{n}" * 400,), None) for n in range(len(entries))]
    assert skips.count("tar cut off or damaged") == 1
    assert mode != "w" or len(entries) >= cut // 2048


def test_a_cut_between_members_is_reported(tmp_path):
    write(tmp_path, {"0.tar": tar_bytes({"0.png": 0, "0.txt": "x", "1.png": 1})[:2048]})
    assert read(tmp_path) == ([(0, ("x",), None)], ["tar cut off or damaged"])


def test_joined_tars_may_repeat_names(tmp_path):
    write(tmp_path, {"0.tar": tar_bytes({"0.png": 0, "0.txt": "x"}) + tar_bytes({"0.txt": "y", "0.png": 1})})
    assert read(tmp_path) == ([(0, ("x",), None), (1, ("y",), None)], [])


def test_unusable_members(tmp_path, monkeypatch):
    monkeypatch.setattr(PictureField, "most_bytes", 500)
    members = {"0.png": b"x" * 501, "0.txt": "x", "1.png": 1, "1.json": "{", "2.txt": "x", "3.png": 3}
    write(tmp_path, {"0.tar": tar_bytes(members | {"._3.txt": "x", "3.pkl": "x"})})
    assert read(tmp_path) == (
        [],
        ["caption has no image", "file too large", "image has no caption", "malformed row"],
    )


def test_patterns_and_splits(tmp_path):
    for shade, name in enumerate(["train-008.tar", "train-010.tar", "gpic_test_0.tar"]):
        write(tmp_path, {name: tar_bytes({"0.png": shade, "0.txt": "x"})})
    everything = [(0, ("x",), "train"), (1, ("x",), "train"), (2, ("x",), "test")]
    assert read(tmp_path) == read(tmp_path / "*.tar") == read(list(tmp_path.iterdir())) == (everything, [])
    with pytest.warns(BibridgeWarning, match="train-009.tar"):
        assert read(f"{tmp_path}/train-{{008..010}}.tar") == (everything[:2], [])
    with pytest.raises(BibridgeError, match="No file matches"):
        open_source(f"{tmp_path}/train-{{8..10}}.tar")


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(tars, "WINDOW_SAMPLES", 20)
    peaks, image = [], png(1)
    for count in (50, 400):
        write(
            tmp_path,
            {"0.tar": tar_bytes([m for n in range(count) for m in ((f"{n}.png", image), (f"{n}.txt", "x"))])},
        )
        source = open_source(tmp_path)
        tracemalloc.start()
        assert sum(1 for _ in source.read()) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 20_000

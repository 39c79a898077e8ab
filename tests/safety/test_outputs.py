"""No input is replaced, and a full disk ends in a message."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

import bibridge


@pytest.fixture
def edit(cli, shapes, shapes_model):
    shutil.copy(shapes / "large-red-disc.png", "mine.png")
    flags = ["--to", "large blue disc", "--steps", 2, "--frames", 2, "--model", shapes_model, "--overwrite"]
    return lambda out: cli("edit", "mine.png", "--out", out, *flags)


def test_overwriting_an_animation_spares_the_input_and_other_pictures(edit):
    Image.new("RGB", (4, 4)).save("holiday.gif")
    before = {name: Path(name).read_bytes() for name in ("mine.png", "holiday.gif")}
    assert edit("mine.gif")[1].split()[-2:] == ["mine-2.png", "mine.gif"]
    assert edit("holiday.png")[1].split()[-2:] == ["holiday.png", "holiday-2.gif"]
    assert before == {name: Path(name).read_bytes() for name in before}


@pytest.mark.parametrize("out", ["e.png", "e.gif"])
def test_overwriting_replaces_both_files_of_an_earlier_edit(edit, out):
    assert [edit(out)[1].split()[-2:] for _ in range(2)] == [["e.png", "e.gif"]] * 2


def test_the_input_is_refused_as_the_output_under_any_name(edit, refused, rows_model, two_tables):
    Path("link.png").symlink_to("mine.png")
    assert "is the input" in edit("link.png")[2]
    assert "is the input" in refused("vary", "mine.png", "--out", Path("mine.png").absolute(), "--overwrite")
    table = shutil.copy(two_tables["source"], "a.csv")
    assert "is the input" in refused("translate", table, "--out", table, "--overwrite", "--model", rows_model)


def test_a_place_that_cannot_be_written_is_refused_before_the_work(refused):
    Path("file").touch()
    assert "file is a file" in refused("imagine", "cat", "--out", "file/deeper/x.png", "--model", "absent")


@contextmanager
def files_limited_to(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy", ".npz", ".h5ad"])
def test_a_full_disk_keeps_the_earlier_result(rows_pipeline, two_tables, suffix):
    (out := Path(f"out{suffix}")).write_text("earlier")
    with pytest.raises(bibridge.BibridgeError, match=f"no room left to write {out} "), files_limited_to(1000):
        bibridge.translate_to_file(
            two_tables["source"], rows_pipeline, out, count=20, steps=1, overwrite=True
        )
    assert (list(Path().iterdir()), out.read_text()) == ([out], "earlier")


def test_a_full_disk_leaves_no_half_of_a_model(rows_pipeline):
    with pytest.raises(bibridge.BibridgeError, match="no room left to write .*copy "), files_limited_to(5000):
        rows_pipeline.save_pretrained("copy")
    assert not list(Path().iterdir())

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from caption_files import png, read, write

from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.reading import open_source


def save(path, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=2)
    return path


def test_rows_of_one_image_merge_across_row_groups(tmp_path):
    path = save(tmp_path / "x", scan=[png(1), png(2), None, png(1)], caption=["NA", "b", "c", "d"])
    assert read(path) == ([(1, ("NA", "d"), None), (2, ("b",), None)], ["caption has no image"])


def test_numbered_and_listed_captions(tmp_path):
    path = save(tmp_path / "a.parquet", image=[png(1)], caption_0=["a"], caption_1=["b"], caption_2=[""])
    assert read(path) == ([(1, ("a", "b"), None)], [])
    path = save(tmp_path / "b.parquet", image=[png(1), png(2)], captions=[["a", None], []])
    assert read(path) == ([(1, ("a",), None)], ["empty caption"] * 2)


@pytest.mark.parametrize(
    "images",
    [["a.png"], pa.array([{"path": "a.png"}], pa.struct({"bytes": pa.binary(), "path": pa.string()}))],
    ids=["names", "structs"],
)
def test_a_table_that_names_its_images(tmp_path, images):
    save(write(tmp_path, {"a.png": 1}) / "metadata.parquet", image=images, text=["a"])
    assert read(tmp_path) == ([(1, ("a",), None)], [])


def test_a_cut_off_file_is_reported_and_the_rest_are_read(tmp_path):
    whole = save(tmp_path / "1.parquet", image=[png(1)], text=["a"])
    write(tmp_path, {"0.parquet": whole.read_bytes()[:-20]})
    assert read(tmp_path) == ([(1, ("a",), None)], ["Parquet file cut off or damaged"])


def test_missing_captions_are_refused_at_once(tmp_path):
    with pytest.raises(BibridgeError, match=r"image, label.*--text-column"):
        open_source(save(tmp_path / "a.parquet", image=[png(1)], label=[3]))

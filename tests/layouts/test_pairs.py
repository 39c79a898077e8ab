import shutil
import subprocess
import sys

import pytest
from caption_files import read, tar_bytes, write

from bibridge.layouts import fingerprints
from bibridge.runtime.errors import BibridgeError, BibridgeWarning
from bibridge.tasks.captions.reading import (
    BUILT_IN_EMOJI,
    open_source,
    read_pairs,
    require_enough,
)


def test_read_pairs_warns_and_goes_on(tmp_path):
    write(tmp_path, {"a.png": "junk", "a.txt": "x", "b.png": 2, "b.txt": "y", "b.caption": "z"})
    with pytest.warns(BibridgeWarning, match="a.png: corrupt image"):
        pairs = list(read_pairs(tmp_path))
    assert [(pair.item, pair.text, pair.image.size) for pair in pairs] == [("b.png", t, (6, 5)) for t in "zy"]


@pytest.mark.parametrize(
    ("data", "message"),
    [("absent", "does not exist"), ("", "empty"), ([], "No pairs"), ("s3://bucket/a.tar", "never fetched")],
)
def test_bad_data_raises_at_the_call(data, message):
    with pytest.raises(BibridgeError, match=message):
        read_pairs(data)


def test_half_may_be_lost_and_no_more():
    source = open_source("emoji")
    require_enough(source, 3, {"missing file": 2, "empty caption": 1})
    with pytest.raises(BibridgeError, match=r"Over half.*2 pairs.*missing file: 2.*--image-root"):
        require_enough(source, 2, {"missing file": 2, "empty caption": 1})


def test_a_folder_called_emoji_is_not_confused_with_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"emoji/a.png": 1, "emoji/a.txt": "mine"}))
    with pytest.raises(BibridgeError, match=r"builtin:emoji.*\./emoji"):
        open_source("emoji")
    assert read("./emoji") == ([(1, ("mine",), None)], [])
    splits = [entry.split for entry in open_source(BUILT_IN_EMOJI).read()]
    assert (len(splits), splits.count("test")) == (3786, 322)


@pytest.mark.parametrize(
    "files",
    [
        lambda shade, text: {"a.png": shade, "metadata.csv": f"image,text\na.png,{text}"},
        lambda shade, text: {"a.png": shade, "a.txt": text},
        lambda shade, text: {"0.tar": tar_bytes({"a.png": shade, "a.txt": text})},
    ],
    ids=["table", "sidecars", "tar"],
)
def test_fingerprints_follow_content_and_not_place(tmp_path, files):
    folders = [
        write(tmp_path / f"{n}{text}", files(n, text)) for n, text in [(1, "cat"), (2, "cat"), (1, "cot")]
    ]
    folders.append(shutil.copytree(folders[0], tmp_path / "copy", copy_function=shutil.copy))
    digests = [open_source(folder).fingerprint() for folder in folders]
    assert len(set(digests)) == 3
    assert digests[0] == digests[3]


def test_a_fingerprint_samples_a_huge_file_up_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "READ_BUDGET", 1 << 20)
    digests = set()
    for last in (b"a", b"b"):
        with (tmp_path / "sparse").open("wb") as file:
            file.seek(1 << 28)
            file.write(last)
        digests.add(fingerprints.fingerprint([], [tmp_path / "sparse"]))
    assert len(digests) == 2


def test_reading_does_not_import_torch():
    code = "import sys, bibridge.tasks.captions.reading; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

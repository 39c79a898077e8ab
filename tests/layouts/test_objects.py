from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest
from caption_files import picture, png, read, write

from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.reading import open_source

EXPECTED = ([(1, ("a", "c"), None), (2, ("b",), None)], [])
ROWS = [(1, "a"), (2, "b"), (1, "c")]


@dataclass
class ImageFeature:
    decode: bool = True


@dataclass
class Dataset:
    """As much of `datasets.Dataset` as the reader uses."""

    rows: list
    features: dict = field(default_factory=lambda: {"image": ImageFeature()})
    column_names = ("image", "text")

    def cast_column(self, name, feature):
        return replace(self, features={name: feature})

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        assert not self.features["image"].decode
        shade, text = self.rows[index]
        return {"image": {"bytes": png(shade), "path": None}, "text": text}


@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize(
    "row",
    [
        lambda shade, text: (picture(shade), text),
        lambda shade, text: (text, picture(shade)),
        lambda shade, text: [np.array(picture(shade)), [text]],
        lambda shade, text: (np.array(picture(shade)).transpose(2, 0, 1) / 255, text),
        lambda shade, text: {"jpg": png(shade), "caption": text},
        lambda shade, text: SimpleNamespace(image=picture(shade), text=text),
    ],
    ids=["tuple", "swapped", "array", "floats", "dict", "object"],
)
def test_rows_in_any_shape(row, container):
    rows = [row(*values) for values in ROWS]
    assert read(container(rows)) == EXPECTED


def test_datasets_and_their_splits():
    assert read(Dataset(ROWS)) == EXPECTED
    splits = {"train": Dataset(ROWS[:2]), "val": Dataset(ROWS[2:]), "extra": Dataset([(3, "d")])}
    assert read(splits) == ([(1, ("a", "c"), "validation"), (2, ("b",), "train")], ["unknown split"])


def test_a_generator_that_reuses_its_image_can_be_read_twice():
    def pairs():
        image = picture(0)
        for shade in (1, 2):
            image.paste((shade, 0, 0), (0, 0, 6, 5))
            yield image, "x"

    source = open_source(pairs())
    assert [entry.load().getpixel((0, 0))[0] for _ in range(2) for entry in source.read()] == [1, 2, 1, 2]


def test_paths_and_unusable_rows(tmp_path):
    rows = [
        ("a.png", "a"),
        ("gone.png", "x"),
        (None, "x"),
        ("a.png", 3),
        7,
        ("https://example.invalid/a", "x"),
    ]
    entries, skips = read(rows, image_root=write(tmp_path, {"a.png": 1}))
    assert entries == [(1, ("a",), None)]
    assert skips == [
        "caption has no image",
        "caption is not text",
        "image is a link",
        "malformed row",
        "missing file",
    ]


@pytest.mark.parametrize("data", [None, 7, b"bytes", [{"pixels": 1, "words": 2}]])
def test_other_objects_are_refused(data):
    with pytest.raises(BibridgeError, match=r"Cannot read pairs|no image column"):
        open_source(data)

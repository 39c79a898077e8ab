from collections import Counter

import numpy as np
import pytest

from bibridge.modalities.picture.files import to_square
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.reading import open_source, read_pairs


@pytest.mark.parametrize(
    ("name", "pairs", "skipped"),
    [
        ("coco", 30, {"missing file": 365}),
        ("coco/annotations/captions_val2017.json", 30, {"missing file": 365}),
        ("flickr8k", 40, {"missing file": 5}),
        ("flickr8k/Flickr8k.token.txt", 40, {"missing file": 5}),
        ("hf_parquet", 21, {}),
        ("img2dataset_files", 21, {"empty caption": 1}),
        ("img2dataset_parquet", 21, {"empty caption": 1, "caption has no image": 1}),
        ("img2dataset_webdataset", 21, {"empty caption": 1}),
        ("webdataset/dalle2_0.tar", 7, {}),
    ],
)
def test_samples_read_right(shared_data, recwarn, name, pairs, skipped):
    assert sum(1 for _ in read_pairs(shared_data / "formats" / name)) == pairs
    source = open_source(shared_data / "formats" / name)
    assert Counter(thing.reason for thing in source.read() if hasattr(thing, "reason")) == skipped
    assert all(any(reason in str(warning.message) for warning in recwarn) for reason in skipped)


@pytest.mark.filterwarnings("ignore::bibridge.BibridgeWarning")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("awkward", "17 images but no captions"),
        ("webdataset/images_only.tar", "image has no caption: 2"),
        ("webdataset/sample.tgz", "image has no caption: 90"),
        ("img2dataset_files/00000.parquet", "links"),
    ],
)
def test_samples_without_pairs_say_why(shared_data, name, message):
    with pytest.raises(BibridgeError, match=message):
        read_pairs(shared_data / "formats" / name)


def test_flickr8k_keeps_its_splits_and_five_captions(shared_data):
    found = Counter(
        (entry.split, len(entry.captions)) for entry in open_source(shared_data / "flickr8k").read()
    )
    assert found == {("train", 5): 6000, ("validation", 5): 1000, ("test", 5): 1000}


def test_the_built_in_emoji_are_the_full_size_ones_halved(shared_data):
    for ours, theirs in zip(read_pairs("emoji"), read_pairs(shared_data / "emoji"), strict=True):
        assert (ours.item, ours.text, ours.split) == (theirs.item, theirs.text, theirs.split)
        assert np.array_equal(ours.image, to_square(theirs.image, 32))

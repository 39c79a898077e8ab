"""Either side of a bridge may be any modality."""

import itertools

import numpy as np
import pandas as pd
import pytest
from toy_data import CAPTIONS, COLOURS, draw_shape, nearest_shape

import bibridge
from bibridge import BibridgeError, Pairs, Pipeline

pytestmark = pytest.mark.usefixtures("no_loss_plots")
ITEMS = {
    "text": CAPTIONS,
    "image": [draw_shape(caption) for caption in CAPTIONS],
    "table": pd.DataFrame([COLOURS[caption.split()[1]] for caption in CAPTIONS], columns=list("rgb")) / 255,
}
SMALL = {
    "image": {"size": 16, "grid": 2, "channels": 32},
    "network": {"width": 64, "depth": 1},
    "train.batch_size": 32,
}


@pytest.mark.parametrize("codecs", [*itertools.pairwise([*ITEMS, "text"]), ("text", "text")], ids="-".join)
def test_every_codec_on_either_side_trains_saves_loads_and_samples(codecs, tmp_path):
    source, target = (ITEMS[name] for name in codecs)
    settings = SMALL | {"train.jitter": 0.03, "text.decoder": "trained", "pairs.validation_share": 0}
    trained = bibridge.train(
        Pairs(source, target, codecs), tmp_path, steps=2, set=settings | {"train.patience": None}
    )
    loaded = Pipeline.from_pretrained(tmp_path)
    for reverse, given, kind in ((False, source, codecs[1]), (True, target, codecs[0])):
        made, again = (
            pipe.translate(given[:2], reverse=reverse, count=2, steps=2) for pipe in (trained, loaded)
        )
        assert made == again if kind == "text" else np.allclose(made, again, atol=1e-5)
        assert np.shape(made) == {"text": (4,), "image": (4, 16, 16, 3), "table": (4, 3)}[kind]


def test_images_on_the_first_side_and_texts_on_the_second_are_learned(tmp_path):
    settings = SMALL | {"pairs": {"validation_share": 0, "test_share": 0}, "times.mean": 1.8}
    settings |= {"train": {"learning_rate": 0.01, "ema": 0.9, "patience": None}}
    pipe = bibridge.train(
        Pairs(ITEMS["image"], CAPTIONS, ("image", "text")), tmp_path, steps=250, set=settings
    )
    assert np.mean(np.array(pipe.translate(ITEMS["image"])) == CAPTIONS) >= 0.8
    assert np.mean(np.array([*map(nearest_shape, pipe.translate(CAPTIONS, reverse=True))]) == CAPTIONS) >= 0.8


def test_codecs_are_fitted_on_training_rows_alone(tmp_path):
    pairs = Pairs(["a", "b", "c", "secret"], np.eye(4), ("text", "table"), ["train", "train", "val", "test"])
    bibridge.train(pairs, tmp_path, steps=1, set=SMALL)
    assert "secret" not in (tmp_path / "x0-words.json").read_text()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pairs(["a"], ["b", "c"], ("text", "text")), "source has 1 rows and the target 2"),
        (lambda: Pairs("ab", "cd", ("text", "text")), "must be a list or an array, not a str"),
        (lambda: Pairs(["a"], ["b"], "text"), "two names"),
        (lambda: Pairs(["a"] * 9, ["b"] * 9, ("text", "txet")), "Did you mean 'text'"),
        (lambda: Pairs(["a"] * 9, range(9), ("text", "text")), "item of type int"),
        (lambda: Pairs(["a"] * 9, range(9), ("text", "cells")), "only by its own task"),
        (lambda: Pairs(["a"] * 3, ["b"] * 3, ("text", "text"), ["test"] * 3), "Only 0 of the 3"),
    ],
)
def test_mistakes_are_named(make, message, tmp_path):
    with pytest.raises(BibridgeError, match=message):
        bibridge.train(make(), tmp_path, steps=1)

"""The compact recipe: whole pictures, meanings and keywords."""

import json

import numpy as np
import pytest
import torch
from toy_data import TRAIN_CAPTIONS, draw_shape, nearest_shape

import bibridge
from bibridge.catalogue.meaning_fitting import fit_meaning_codec
from bibridge.catalogue.settings import CompactSettings
from bibridge.modalities.text.settings import TextSettings

pytestmark = pytest.mark.usefixtures("no_loss_plots")
SMALL = {"network.width": 64, "network.depth": 1, "train.batch_size": 32, "train.warmup_steps": 10}
SMALL |= {"image.size": 16, "compact.whole": True, "compact.lexicon": True}
ANIMALS = [
    "dog",
    "dog face",
    "cat",
    "cat face",
    *(f"thing{number}: {tone}" for number in range(30) for tone in ("dark", "light")),
]


@pytest.fixture(scope="module")
def folder(shapes, tmp_path_factory):
    phrasings = tmp_path_factory.mktemp("compact") / "phrasings.json"
    phrasings.write_text(json.dumps({"large red disc": ["sunset"]}))
    settings = SMALL | {"compact.phrasings": str(phrasings)}
    bibridge.train(shapes, phrasings.with_name("model"), recipe="compact", steps=250, set=settings)
    return phrasings.with_name("model")


@pytest.fixture(scope="module")
def pipe(folder):
    return bibridge.Pipeline.from_pretrained(folder)


def keywords(codec, captions):
    return dict(zip(captions, codec.keywords(torch.from_numpy(codec.store(captions))).tolist(), strict=True))


def test_captions_that_share_their_rarest_word_differ_in_keyword_unless_by_a_common_modifier():
    found = keywords(fit_meaning_codec(ANIMALS, TextSettings(), CompactSettings()), ANIMALS)
    assert len({found[name] for name in ANIMALS[:4]}) == 4
    assert found["thing3: dark"] == found["thing3: light"] != found["thing4: dark"]


def test_growing_keeps_the_old_keywords_and_gives_a_new_word_its_own():
    codec = fit_meaning_codec(ANIMALS, TextSettings(), CompactSettings())
    before, after = (
        keywords(codec, ANIMALS),
        keywords(codec.grown(["wolf"], None), [*ANIMALS, "wolf"]),
    )
    assert after.pop("wolf") not in before.values() and after == before


def test_it_learns_both_directions(pipe):
    assert np.mean(np.array(list(map(nearest_shape, pipe.imagine(TRAIN_CAPTIONS)))) == TRAIN_CAPTIONS) > 0.9
    assert np.mean(np.array(pipe.caption(map(draw_shape, TRAIN_CAPTIONS))) == TRAIN_CAPTIONS) > 0.9


@pytest.mark.filterwarnings("error")
def test_a_phrasing_asks_for_its_caption(pipe):
    assert nearest_shape(pipe.imagine("sunset")[0]) == "large red disc"


def test_without_its_captions_it_still_says_what_is_far_from_them(pipe, recwarn):
    pipe.imagine(["small red square", "a big red circle"])
    assert not recwarn
    with pytest.warns(bibridge.BibridgeWarning, match="far from all that the model knows"):
        pipe.imagine("the parliament")


def test_an_edit_beyond_the_tokens_that_are_read_is_refused(pipe):
    long = "large red " * 8
    with pytest.warns(match="cut short"), pytest.raises(bibridge.BibridgeError, match="beyond the 16 tokens"):
        pipe.edit(draw_shape("large red disc"), caption=f"{long}disc", to=f"{long}square")


def test_variations_go_further_with_strength(pipe):
    source = draw_shape("large red disc")
    kept = [
        sum(
            nearest_shape(image) == "large red disc"
            for image in pipe.vary(source, strength=strength, count=24)
        )
        for strength in (0.05, 1.0)
    ]
    assert kept[0] == 24 > kept[1]


def test_replay_keeps_what_fine_tuning_would_forget(folder, tmp_path):
    new = [(draw_shape("small green disc"), "pea"), (draw_shape("large black disc"), "tyre")]

    def known(replay):
        settings = {"compact.replay": replay, "train.learning_rate": 0.01}
        tuned = bibridge.train(new, tmp_path / str(replay), from_model=folder, steps=60, set=settings)
        assert list(map(nearest_shape, tuned.imagine(["pea", "tyre"]))) == [
            "small green disc",
            "large black disc",
        ]
        return np.mean(np.array(list(map(nearest_shape, tuned.imagine(TRAIN_CAPTIONS)))) == TRAIN_CAPTIONS)

    assert known(0.6) > 0.9 > known(0.0)

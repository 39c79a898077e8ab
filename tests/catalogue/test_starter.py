"""The built-in model, with what people really give it. benchmarks/starter_scores.py measures how well."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import bibridge
from bibridge.config.presets import flatten, load_recipe
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.trajectory import sample_trajectory
from bibridge.tasks.captions.verbs import caption_verbs

NAMES = ["fox", "pizza", "flag: Japan"]


@pytest.fixture(scope="module")
def pipe():
    return bibridge.Pipeline.from_pretrained("emoji", device="cpu")


@pytest.fixture(scope="module")
def originals():
    return {pair.text: pair.image for pair in bibridge.read_pairs("emoji")}


def nearest(image, originals):
    pixels = np.asarray(image.resize((32, 32), Image.Resampling.BOX), float)
    return min(originals, key=lambda name: np.square(np.asarray(originals[name]) - pixels).sum())


def as_jpeg(image):
    image.resize((300, 300), Image.Resampling.BICUBIC).save(file := io.BytesIO(), "JPEG", quality=70)
    return Image.open(file)


def as_screenshot(image):
    page = Image.new("RGB", (420, 260), "white")
    page.paste(image.resize((150, 150), Image.Resampling.BICUBIC), (40, 70))
    return page


def test_it_draws_in_any_letter_case(pipe, originals):
    drawn = pipe.imagine(NAMES)
    assert [nearest(image, originals) for image in drawn] == NAMES
    assert pipe.imagine([name.swapcase() for name in NAMES]) == drawn


@pytest.mark.parametrize("as_given", [Image.Image.copy, as_jpeg, as_screenshot])
def test_it_captions_what_people_bring(pipe, originals, as_given):
    assert pipe.caption([as_given(originals[name]) for name in NAMES]) == NAMES


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("prompt", "word"),
    [("Fox.", "fox"), ("\N{FOX FACE}", "fox"), ("a puppy", "dog"), ("some strawberries!", "strawberry")],
)
def test_it_understands_everyday_english(pipe, originals, prompt, word):
    assert word in nearest(pipe.imagine(prompt)[0], originals)


def test_the_frames_of_an_edit_are_named_in_the_words_of_its_ends(pipe, originals):
    before, after = "woman judge: dark skin tone", "woman judge: light skin tone"
    assert set(pipe.edit(originals[before], to=after, frames=5).frame_captions) == {before, after}


def test_it_says_what_it_does_not_know(pipe):
    with pytest.warns(bibridge.BibridgeWarning) as said:
        pipe.imagine("pizzza")
    assert "does not know the word 'pizzza'. Near ones: pizza" in str(said[0].message)
    with pytest.warns(bibridge.BibridgeWarning, match="far from all that the model knows.*The nearest: '"):
        pipe.imagine("epistemology")
    static = Image.fromarray(np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8))
    with pytest.warns(bibridge.BibridgeWarning, match="The picture is far from all.*The nearest: '"):
        pipe.caption(static)


def test_more_variations_leave_the_source_as_the_strength_grows(pipe, originals):
    def changed(strength):
        made = pipe.vary(originals["fox"], strength=strength, count=12)
        return sum(nearest(image, originals) != "fox" for image in made)

    assert changed(0) == 0 < changed(0.25) < changed(0.5) == 12


def test_variations_are_related_to_their_source(pipe):
    assert sum("heart" in text for text in pipe.vary("red heart", count=8)) >= 6


@pytest.mark.parametrize("name", ["fox", "hammer"])
def test_four_variations_differ_and_do_not_depend_on_the_count(pipe, originals, name):
    made = [nearest(image, originals) for image in pipe.vary(originals[name])]
    assert len({name, *made}) == 5
    assert nearest(pipe.vary(originals[name], count=1)[0], originals) == made[0]


def test_the_variations_of_a_picture_are_of_its_kind(pipe, originals):
    made = [nearest(image, originals) for image in pipe.vary(originals["guitar"])]
    instruments = {
        "banjo",
        "violin",
        "saxophone",
        "trumpet",
        "accordion",
        "drum",
        "long drum",
        "flute",
        "maracas",
    }
    assert sum(name in instruments or "music" in name for name in made) >= 3


def test_suggestions_are_near_in_meaning_or_none(pipe):
    suggest = caption_verbs(pipe._model).nearest_captions
    assert {"dog face", "poodle"} <= set(suggest("a puppy")) and "pleading face" not in suggest("a puppy")
    assert [suggest(prompt) for prompt in ("pizz", "xqzt", "the", "fo", " ")] == [[]] * 5


def test_a_picture_emerges_over_several_moments_of_a_trajectory(pipe):
    path = sample_trajectory(
        Sampling.along_path(pipe._model), *caption_verbs(pipe._model).departure("fox", True)
    )
    distances = (path.states - path.states[-1]).flatten(1).square().mean(1).sqrt()
    assert path.progress == sorted(set(path.progress)) and (path.progress[0], path.progress[-1]) == (0, 1)
    # What is left is the bridge's own noise, whose variance is that still to come.
    left = pipe._model.transport.schedule.variance(torch.tensor(path.progress[-5:-1]).double(), 1.0)
    assert distances[-5:-1].tolist() == pytest.approx(left.sqrt().tolist(), rel=0.15)
    assert distances[-2] < 0.2


def test_it_was_trained_by_the_committed_recipe_on_the_training_rows(pipe):
    history = pipe._model.history
    # The defaults of other tasks, and of the patch autoencoder, have no bearing on a catalogue.
    unused = ("cells.", "tables.", "pictures.", "image.channels")
    trained = {key: value for key, value in flatten(history["recipe"]).items() if not key.startswith(unused)}
    assert trained.items() <= flatten(load_recipe("starter").model_dump(mode="json")).items()
    assert history["training_pairs"] == sum(pair.split == "train" for pair in bibridge.read_pairs("emoji"))


def test_it_is_fine_tuned_by_its_name(shapes, tmp_path):
    tuned = bibridge.train(shapes, tmp_path / "m", from_model="emoji", steps=2, set={"train.batch_size": 4})
    assert tuned.imagine("large red disc")[0].size == (64, 64)
    # The new pictures need not be cut-outs, nor have one picture to a caption.
    config = tuned._model.config
    assert (config.sections["compact"]["trim_margins"], config.sampling.smallest_noise) == (False, 0.3)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy_data import TINY, draw_shape, nearest_shape, pixels

import bibridge
from bibridge.modalities.text.alignment import align, blend
from bibridge.modalities.text.packing import PADDING
from bibridge.modalities.text.rewriting import (
    DEFAULT_REWRITER,
    as_replacements,
    replace_words,
    rewrite,
    words_changed,
)
from bibridge.runtime.pretrained import load_pretrained
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.editing import edit_frames

DISC = draw_shape("large red disc")
STRAIGHT = {"network.output": "raw", "sampling.sampler": "euler", "times.kind": "uniform"}


def test_image_variations_drift_further_with_strength(shapes_pipeline):
    # The data has one picture for each caption, which would rightly come back at any strength.
    source = Image.blend(DISC, DISC.rotate(0, translate=(4, 0), fillcolor="white"), 0.5)

    def drift(strength):
        images = shapes_pipeline.vary(source, strength=strength, count=16)
        return np.mean([np.square(pixels(image) - pixels(source)).mean() for image in images])

    assert drift(0) < 1e-3
    # So small a picture is forgotten by 0.4. test_portraits.py covers the strengths in between.
    assert drift(0) < drift(0.1) < drift(0.8)


def test_a_string_is_text_unless_it_names_an_image(shapes_pipeline, shapes):
    assert shapes_pipeline.vary("large red disc", strength=0.2, count=3) == ["large red disc"] * 3
    assert shapes_pipeline.vary(str(shapes / "large-red-disc.png"), count=2) == shapes_pipeline.vary(
        DISC, count=2
    )
    with pytest.raises(bibridge.BibridgeError, match="absent.png"):
        shapes_pipeline.vary("absent.png")
    with pytest.raises(bibridge.BibridgeError, match="strength must be between 0 and 1"):
        shapes_pipeline.vary(DISC, strength=1.5)


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"transport.kind": "noise-to-data", "network.directions": "forward"}, None),
        ({"transport.kind": "flow", "train.condition_dropout": 0} | STRAIGHT, None),
        ({"transport.kind": "conditional-flow", "transport.source_noise": 0.1} | STRAIGHT, None),
        ({"transport.kind": "regression"} | STRAIGHT, "no path from its source"),
        ({"train.condition_dropout": 0}, "trained without condition dropout"),
        ({"network.directions": "forward"}, "never learned image to text"),
    ],
)
def test_baselines_vary_or_say_why_not(shapes, tmp_path, settings, refusal):
    pipe = bibridge.train(shapes, tmp_path / "m", steps=2, set=TINY | settings)
    if refusal:
        with pytest.raises(bibridge.BibridgeError, match=refusal):
            pipe.vary(DISC)
    else:
        assert {nearest_shape(image) for image in pipe.vary(DISC, strength=0.1)} == {"large red disc"}
        with pytest.raises(bibridge.BibridgeError, match="Editing replays a path"):
            pipe.edit(DISC, to="large blue disc")


@pytest.mark.parametrize(
    "change", [{"to": "large green disc"}, {"replace": "RED=green"}, {"replace": {"red": "green"}}]
)
def test_an_edit_goes_from_the_source_to_the_new_caption(shapes_pipeline, change):
    edit = shapes_pipeline.edit(DISC, frames=4, **change)
    assert (edit.caption, edit.edited_caption) == ("large red disc", "large green disc")
    assert edit.frame_captions == ["large red disc"] * 2 + ["large green disc"] * 2
    assert np.square(pixels(edit.images[0]) - pixels(DISC)).mean() < 1e-3
    assert nearest_shape(edit.images[-1]) == "large green disc"


@pytest.mark.parametrize(
    ("sampler", "steps", "guidance"), [("euler", 2, 0), ("euler", 100, 2), ("multistep", 20, 0)]
)
def test_an_unedited_caption_gives_back_the_latent(shapes_pipeline, sampler, steps, guidance):
    model = shapes_pipeline._model
    latent, (tokens,) = model.x1.encode([DISC]), model.x0.tokenize(["small blue disc"])
    frames = edit_frames(Sampling.of(model, 0, sampler, steps, guidance), latent, tokens, tokens, 3, True)
    assert (frames - latent).abs().max() < 1e-5


def test_an_inserted_word_leaves_the_others_unblended(shapes_pipeline):
    codec = shapes_pipeline._model.x0
    before, after = codec.tokenize(["red disc", "large red disc"])
    large, red, disc = codec.vectors(torch.tensor(after))

    def vectors(share, aligned=True):
        return codec.packing.unpack(blend(codec, before, after, share, aligned))[0, :3]

    torch.testing.assert_close(vectors(0.25), torch.stack([red, disc, 0 * red]))
    torch.testing.assert_close(vectors(0.75), torch.stack([0.75 * large, red, disc]))
    assert not torch.allclose(vectors(0.75, aligned=False)[1], red, atol=0.1)


@given(st.lists(st.integers(0, 4), max_size=10), st.lists(st.integers(0, 4), max_size=10))
def test_an_alignment_holds_both_captions_in_order(before, after):
    pairs = align(before, after)
    assert [old for old, _ in pairs if old != PADDING] == before
    assert [new for _, new in pairs if new != PADDING] == after


def test_replacements_take_whole_words_all_at_once():
    assert (
        replace_words("man, woman and Man", as_replacements(["man=woman", "woman=man"]))
        == "woman, man and woman"
    )
    assert replace_words("a (big) cat", as_replacements({"(big)": ""})) == "a cat"
    with pytest.raises(bibridge.BibridgeError, match="reads this image as 'medium-dark tone'"):
        replace_words("medium-dark tone", as_replacements("dark=light"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of"),
        ({"to": "red", "auto": 1}, "exactly one of"),
        ({"to": ""}, "empty"),
        ({"replace": "red"}, "looks like"),
        ({"to": "red", "frames": 0}, "frames must be"),
    ],
)
def test_edit_mistakes_are_named(shapes_pipeline, options, message):
    with pytest.raises(bibridge.BibridgeError, match=message):
        shapes_pipeline.edit(DISC, **options)


@pytest.mark.filterwarnings("ignore::bibridge.BibridgeWarning")
@pytest.mark.slow
def test_an_instruction_model_changes_about_as_many_words_as_asked(shapes_pipeline):
    try:
        load_pretrained("transformers", "AutoTokenizer", DEFAULT_REWRITER)
    except bibridge.BibridgeError as error:
        pytest.skip(str(error))
    caption = "a black dog jumps over a wooden fence"
    assert 1 <= words_changed(caption, rewrite(caption, 1, DEFAULT_REWRITER, 0, torch.device("cpu"))) <= 3
    edit = shapes_pipeline.edit(DISC, auto=1, frames=2)
    assert edit.edited_caption != edit.caption
    assert edit.images[0] != edit.images[1]

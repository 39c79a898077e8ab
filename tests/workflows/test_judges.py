"""Each judge, on padded batches, against the library's own answer for one input at a time."""

import numpy as np
import pytest
import torch
from toy_data import CAPTIONS, draw_shape

from bibridge import BibridgeError
from bibridge.evaluation.similarity import unit
from bibridge.tasks.captions.scoring.judges import Clip, LanguageModel, TextEmbedder
from bibridge.tasks.captions.scoring.panel import judge_names
from bibridge.tasks.captions.scoring.translations import own_prompt_wins

transformers = pytest.importorskip("transformers")

CPU = torch.device("cpu")
TEXTS = ["large red disc small blue square", "small disc", "green black disc", "small disc"]


@pytest.fixture(scope="module")
def qwen3(shared_data, tmp_path_factory):
    from tiny_judges import tiny_qwen3

    return tiny_qwen3(tmp_path_factory.mktemp("qwen3"), shared_data / "qwen3-tokenizer")


def alone(judge, text):
    return judge.reader.tokenizer(text, return_tensors="pt").input_ids


@pytest.mark.parametrize("kind", ["gpt2", "qwen3"])
def test_losses_are_the_models_own_and_blanks_have_none(kind, judges, request):
    judge = LanguageModel(judges["perplexity"] if kind == "gpt2" else request.getfixturevalue("qwen3"), CPU)
    losses = judge.losses([*TEXTS, "", "red"])
    for text, (loss, tokens) in zip(TEXTS, losses, strict=False):
        ids = alone(judge, text)
        assert tokens == ids.shape[1] - 1
        assert loss / tokens == pytest.approx(judge.model(ids, labels=ids).loss.item(), rel=1e-4)
    assert not losses[-2:].any() and not judge.losses([""]).any()
    assert judge.losses(["red " * 500])[0, 1] == (11 if kind == "gpt2" else 127)


def test_a_decoder_is_pooled_by_its_last_token(qwen3):
    judge = TextEmbedder(qwen3, CPU)
    expected = [judge.model(alone(judge, text)).last_hidden_state[0, -1] for text in TEXTS]
    np.testing.assert_allclose(judge.texts([*TEXTS, ""])[:-1], torch.stack(expected), atol=1e-4)


def test_an_encoder_is_pooled_by_its_mean(judges):
    judge = TextEmbedder(judges["text"], CPU)
    expected = [judge.model(alone(judge, text)).last_hidden_state[0].mean(0) for text in TEXTS]
    np.testing.assert_allclose(judge.texts(TEXTS), torch.stack(expected), atol=1e-4)


def test_clip_features_are_those_of_its_forward_pass(judges):
    judge, images = Clip(judges["clip"], CPU), [draw_shape(caption) for caption in CAPTIONS[:4]]
    pictured, read = unit(judge.images(np.stack(images))), unit(judge.texts(TEXTS))
    for row, (image, text) in enumerate(zip(images, TEXTS, strict=True)):
        expected = judge.model(alone(judge, text), judge.processor(image, return_tensors="pt").pixel_values)
        np.testing.assert_allclose(pictured[row], expected.image_embeds[0], atol=1e-4)
        np.testing.assert_allclose(read[row], expected.text_embeds[0], atol=1e-4)


def test_siglip_reads_texts_padded_to_full_length(tmp_path):
    from tiny_judges import tiny_siglip

    judge, images = Clip(tiny_siglip(tmp_path), CPU), [draw_shape(caption) for caption in CAPTIONS[:4]]
    ids = judge.reader.tokenizer(
        TEXTS, padding="max_length", max_length=12, truncation=True, return_tensors="pt"
    )
    expected = judge.model(ids.input_ids, judge.processor(images, return_tensors="pt").pixel_values)
    np.testing.assert_allclose(unit(judge.images(np.stack(images))), expected.image_embeds, atol=1e-4)
    np.testing.assert_allclose(unit(judge.texts(TEXTS)), expected.text_embeds, atol=1e-4)


def test_a_picture_is_matched_against_each_other_prompt_once():
    read = np.eye(3)[[0, 0, 1, 2]]
    pictures = np.array([[3, 2, 1], [2, 3, 1], [3, 1, 2], [0, 0, 1]])
    assert own_prompt_wins(pictures, read, ["a", "a", "b", "c"]).tolist() == [1, 0.5, 0, 1]


@pytest.mark.parametrize(("judge", "role"), [(Clip, "dino"), (LanguageModel, "text"), (TextEmbedder, "clip")])
def test_a_model_of_the_wrong_kind_is_refused(judge, role, judges):
    with pytest.raises(BibridgeError, match="is not a"):
        judge(judges[role], CPU)


def test_later_choices_of_judges_win():
    names = judge_names(["all=none", "dino=mine"])
    assert {role: name for role, name in names.items() if name} == {"dino": "mine"}
    assert judge_names({"fid": None})["fid"] is None

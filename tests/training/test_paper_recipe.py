"""The paper's recipes from end to end, through the real pretrained classes in tiny configurations."""

import json

import pytest
import torch
from formats.recording import PATCHES
from safetensors.torch import load_file
from tiny_judges import tiny_clip, tiny_dino, tiny_qwen3
from tiny_models import save_tiny_vae, save_word_tokenizer
from toy_data import TRAIN_CAPTIONS

import bibridge
from bibridge.data.store import Store
from bibridge.runtime.pretrained import load_pretrained


def small_sizes(folder, tokenizer):
    return {
        "text": {"model": str(tiny_qwen3(folder / "qwen3", tokenizer)), "tokens": 8},
        "image": {"vae": str(save_tiny_vae(folder / "vae")), "size": 16, "smallest_side": 16},
        "repa": {"model": str(tiny_dino(folder / "dino")), "image_size": 56, "share": 0.5},
        "network": {"depth": 2, "width": 32, "heads": 2, "repa_block": 0},
        "train": {"batch_size": 8, "micro_batch": 4},
    }


def last_log_line(model):
    return json.loads((model / "progress" / "log.jsonl").read_text().splitlines()[-1])


def test_paper_l_trains_samples_and_is_scored_with_the_qwen3_tokenizer(shared_data, shapes, tmp_path):
    sizes = small_sizes(tmp_path, shared_data / "qwen3-tokenizer") | {"sampling": {"steps": 3}}
    bibridge.train(shapes, tmp_path / "m", recipe="paper-l", steps=1, set=sizes)
    assert {"train/forward", "train/reverse", "train/repa", "train/decoder"} <= last_log_line(
        tmp_path / "m"
    ).keys()

    pipe = bibridge.Pipeline.from_pretrained(tmp_path / "m")
    assert pipe._model.x0.table.shape == (151_669, 32)
    (image,) = pipe.imagine("large red disc")
    assert image.size == (16, 16)
    assert pipe.caption(image)[0]

    qwen3, dino = sizes["text"]["model"], sizes["repa"]["model"]
    judges = {
        "fid": "none",
        "clip": str(tiny_clip(tmp_path / "clip")),
        "dino": dino,
        "perplexity": qwen3,
        "text": qwen3,
    }
    report = bibridge.evaluate(
        shapes, model=pipe, judge=judges, dino_size=28, sources=2, variations=2, strength=[0.5], path_steps=2
    )
    assert {role for role, judge in report["judges"].items() if judge["used"]} == {
        "clip",
        "dino",
        "perplexity",
        "text",
    }


@pytest.mark.parametrize("recipe", ["paper-xl", "gpu-pretrained"])
def test_the_other_pretrained_recipes_run(shapes, tmp_path, recipe):
    sizes = small_sizes(tmp_path, save_word_tokenizer(tmp_path / "words", 40)) | {"sampling": {"steps": 3}}
    pipe = bibridge.train(shapes, tmp_path / "m", recipe=recipe, steps=2, set=sizes)
    assert len(pipe._model.predictor.networks) == 1
    assert pipe.imagine("large red disc", guidance=0.5)[0].size == (16, 16)


def test_the_token_decoder_learns_beside_the_bridge(shapes, tmp_path):
    codec = bibridge.train(
        shapes, tmp_path / "m", steps=40, set=PATCHES | {"text.decoder": "trained"}
    )._model.x0
    assert codec.decode(codec.encode(TRAIN_CAPTIONS)) == TRAIN_CAPTIONS


def test_repa_learns_real_dinov2_features_in_both_directions_from_the_rows_that_have_them(shapes, tmp_path):
    try:
        load_pretrained("transformers", "AutoConfig", "facebook/dinov2-small")
    except bibridge.BibridgeError as error:
        pytest.skip(str(error))
    settings = PATCHES | {"repa": {"weight": 0.5, "share": 0.5, "image_size": 56}}
    bibridge.train(shapes, tmp_path / "m", steps=1, set=settings)
    first, before = last_log_line(tmp_path / "m"), load_file(tmp_path / "m" / "network.safetensors")
    bibridge.train(shapes, tmp_path / "m", steps=100, set=settings)
    after = load_file(tmp_path / "m" / "network.safetensors")
    assert first["train/repa"] == pytest.approx(2, abs=0.2)
    assert last_log_line(tmp_path / "m")["train/repa"] < 0.6
    for network, head in enumerate(("forward", "reverse")):
        name = f"networks.{network}.repa_heads.{head}_head.4.weight"
        assert not torch.allclose(before[name], after[name], atol=0.01)

    pairs = Store(tmp_path / "m" / "run" / "store").stream("train", 0, with_features=True)
    batch = pairs.take(torch.arange(len(pairs)).numpy())
    assert batch.features.shape == (len(TRAIN_CAPTIONS), 4, 384)
    assert 0 < batch.has_features.sum() < len(batch)
    assert torch.equal(batch.features.flatten(1).any(1), batch.has_features)

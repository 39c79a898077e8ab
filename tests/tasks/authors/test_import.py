from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tiny_models import authors_checkpoint, save_tiny_vae, save_word_tokenizer

import bibridge
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import random_table

VECTORS = load_file(Path(__file__).parents[2] / "conformance" / "vectors.safetensors")
WEIGHTS = {name.removeprefix("model."): value for name, value in VECTORS.items() if name.startswith("model.")}
TABLE = random_table(30, 40)
DECODER = TokenDecoder.nearest(TABLE[:23, :32]).state_dict()


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    np.save(folder / "table.npy", TABLE.half().numpy())
    return {
        "vae": save_tiny_vae(folder / "vae"),
        "text_model": save_word_tokenizer(folder / "text", 23),
        "heads": 2,
        "table": folder / "table.npy",
    }


def saved(path, weights=WEIGHTS, decoder=DECODER, **arguments):
    torch.save(authors_checkpoint(weights, decoder, **arguments), path)
    return path


def test_without_the_table_it_captions_and_says_what_the_rest_needs(tmp_path, parts):
    with pytest.warns(bibridge.BibridgeWarning, match="can only caption"):
        bibridge.import_checkpoints(saved(tmp_path / "a.pt"), tmp_path / "m", **parts | {"table": None})
    pipe = bibridge.Pipeline.from_pretrained(tmp_path / "m")
    assert pipe.caption(Image.new("RGB", (20, 20)), steps=2)[0]
    with pytest.raises(bibridge.BibridgeError, match="--table FILE or --rebuild-table"):
        pipe.imagine("a dog", steps=2)


def test_a_forward_and_a_reverse_file_each_serve_their_direction(tmp_path, parts, cli):
    halved = {name: weight / 2 for name, weight in WEIGHTS.items() if "head_forward" not in name}
    forward = saved(tmp_path / "f.pt", {k: v for k, v in WEIGHTS.items() if "repa" not in k}, no_reverse=True)
    reverse = saved(tmp_path / "r.pt", halved, no_forward=True)
    flags = [word for name, value in parts.items() for word in (f"--{name.replace('_', '-')}", value)]
    status, _, errors = cli("import", reverse, forward, "--out", tmp_path / "m", *flags)
    assert status == 0
    assert "recognises 100%" in errors

    merged = bibridge.Pipeline.from_pretrained(tmp_path / "m")
    (image,) = merged.imagine("a dog", steps=3)
    assert [image] == bibridge.import_checkpoints(forward, tmp_path / "f", **parts).imagine("a dog", steps=3)
    assert merged.caption(image, steps=3) == bibridge.import_checkpoints(
        reverse, tmp_path / "r", **parts
    ).caption(image, steps=3)


def test_a_noise_to_data_file_has_no_decoder_and_still_draws(tmp_path, parts):
    file = saved(tmp_path / "a.pt", decoder=None, text_as_noise=True, no_reverse=True)
    with pytest.warns(bibridge.BibridgeWarning, match="could not be checked"):
        pipe = bibridge.import_checkpoints(file, tmp_path / "m", **parts)
    assert pipe._model.config.transport.kind == "noise-to-data"
    assert pipe.imagine("a dog", steps=2)[0].size == (16, 16)


def test_a_rebuilt_table_is_checked_against_the_decoder(tmp_path, parts):
    from transformers import Qwen3Config, Qwen3Model

    sizes = {"hidden_size": 48, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
    model = Qwen3Model(Qwen3Config(vocab_size=23, num_hidden_layers=1, head_dim=8, **sizes)).eval()
    model.save_pretrained(save_word_tokenizer(tmp_path / "text", 23))
    rows = model(torch.arange(23)[:, None]).last_hidden_state[:, 0, :32].detach()
    options = parts | {"table": None, "rebuild_table": True, "text_model": tmp_path / "text"}
    pipe = bibridge.import_checkpoints(
        saved(tmp_path / "a.pt", decoder=TokenDecoder.nearest(rows).state_dict()), tmp_path / "m", **options
    )
    assert pipe._model.x0.decode(pipe._model.x0.encode(["a red dog"])) == ["a red dog"]
    with pytest.raises(bibridge.BibridgeError, match="not the table that this model was trained with"):
        bibridge.import_checkpoints(saved(tmp_path / "b.pt"), tmp_path / "n", **options)


def test_a_hub_reference_is_fetched(tmp_path, parts, monkeypatch):
    files = {("owner/repo", "runs/step.pt"): saved(tmp_path / "a.pt")}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *key: files[key])
    pipe = bibridge.import_checkpoints("hf://owner/repo/runs/step.pt", tmp_path / "m", **parts)
    assert pipe._model.history["imported_from"] == "step.pt"
    with pytest.raises(bibridge.BibridgeError, match="Cannot fetch hf://owner/repo/other.pt"):
        bibridge.import_checkpoints("hf://owner/repo/other.pt", tmp_path / "n", **parts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([{"edm_precond": True}], "edm_precond"),
        ([{"sde": "levy"}], "unknown sde"),
        ([{"token_layout": "hilbert"}], "token_layout"),
        ([{"output_dir": Path("runs")}], "never loaded"),
        ([{"no_reverse": True}, {"no_reverse": True}], "a forward and a reverse one"),
        ([{"no_reverse": True}, {"no_forward": True, "periodic_sde_alpha": 0.5}], "volatility was 0.95"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(tmp_path, parts, arguments, message):
    files = [saved(tmp_path / f"{number}.pt", **each) for number, each in enumerate(arguments)]
    with pytest.raises(bibridge.BibridgeError, match=message):
        bibridge.import_checkpoints(files, tmp_path / "m", **parts)
    assert not (tmp_path / "m").exists()


def test_an_unknown_size_needs_its_heads(tmp_path, parts):
    with pytest.raises(bibridge.BibridgeError, match="--heads"):
        bibridge.import_checkpoints(saved(tmp_path / "a.pt"), tmp_path / "m", **parts | {"heads": None})

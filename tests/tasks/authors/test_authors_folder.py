import json
import shutil

import numpy as np
import pytest
import torch
from tiny_models import save_tiny_vae, save_word_tokenizer

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.modalities.text.packing import PADDING
from bibridge.runtime.processes import Processes
from bibridge.tasks.authors import rows
from bibridge.tasks.authors.layout import AuthorsFolder
from bibridge.tasks.authors.training_data import authors_training_data

SHARD_SIZE, SHARDS, VOCABULARY = 10, (0, 3, 4), 40
# A row's number is 10 times its shard, plus its row. It is also the value of its latent and of its features.
UNFILLED = {1, 2, 35, 48, 49}
VALID = [n for shard in SHARDS for n in range(10 * shard, 10 * shard + 10) if n not in UNFILLED]
SMALL = {
    "text.tokens": 8,
    "data.validation_share": 0.2,
    "network": {"depth": 1, "width": 32, "heads": 2, "repa_block": 0},
    "train.batch_size": 4,
    "sampling.steps": 2,
}


def tokens_of(number):
    """Up to 10, of which the first is 0: a real token, and also their padding."""
    return [0, *[1 + number % 30] * (number % 10)]


def write_config(path, **config):
    path.write_text(json.dumps({"hash": "0", "config": {"shard_size": SHARD_SIZE, **config}}))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    models, root = tmp_path_factory.mktemp("models"), tmp_path_factory.mktemp("encoded")
    vae, words = str(save_tiny_vae(models / "vae")), str(save_word_tokenizer(models / "words", VOCABULARY))
    tokens, dino = root / "token_original", root / "dino"
    tokens.mkdir()
    dino.mkdir()
    write_config(
        root / "config.json", latent_shape=[4, 4, 4], vae_model=vae, latent_scale=0.05, latent_shift=1.0
    )
    write_config(
        root / "token_embed_config.json", token_seq_len=12, token_emb_storage="table", text_model=words
    )
    write_config(dino / "dino_config.json", num_tokens=4, token_dim=6)
    np.save(root / "token_vocab_table.npy", np.random.default_rng(0).normal(size=(48, 16)).astype(np.float16))
    for shard in SHARDS:
        name, numbers = f"{shard:05d}", np.arange(10 * shard, 10 * shard + 10)
        ids, mask = np.zeros((10, 12), np.int32), np.zeros((10, 12), np.uint8)
        for row, caption in enumerate(map(tokens_of, numbers)):
            ids[row, : len(caption)], mask[row, : len(caption)] = caption, 1
        filled = np.isin(numbers, VALID).astype(np.uint8)
        numbers.astype(np.float16).repeat(64).tofile(root / f"latents_{name}.memmap")
        filled.tofile(root / f"filled_{name}.bin")
        for kind, array in (("token_ids", ids), ("mask", mask), ("filled", filled)):
            array.tofile(tokens / f"token_original_{kind}_{name}.memmap")
        if shard == 3:
            numbers.astype(np.float16).repeat(24).tofile(dino / f"dino_{name}.memmap")
            (numbers % 2).astype(np.uint8).tofile(dino / f"dino_filled_{name}.memmap")
    return root


@pytest.fixture
def encoded(original, tmp_path):
    return shutil.copytree(original, tmp_path / "encoded")


def training_data(root):
    folder = AuthorsFolder(root)
    models = {"image.vae": folder.images.vae_model, "text.model": folder.tokens.text_model}
    recipe = load_recipe("paper-l", SMALL | models | {"data.dino_folder": str(root / "dino")})
    return authors_training_data(folder, recipe, Processes("cpu"))


def one_pass(pairs):
    batch = pairs.take(np.arange(len(pairs)))
    return batch, batch.x1[:, 0, 0, 0].int().tolist()


def train(root, out, steps=2, **settings):
    return bibridge.train(root, out, steps=steps, set=SMALL | {"repa.weight": 0} | settings, device="cpu")


def test_rows_tokens_features_and_validation_are_the_authors(original):
    data = training_data(original)
    (batch, trained), (_, validated) = one_pass(data.train), one_pass(data.validation)
    assert sorted(validated) == sorted(np.array(VALID)[np.random.default_rng(0).permutation(25)[:5]])
    assert sorted(trained + validated) == VALID and trained != sorted(trained)
    assert batch.x0.tolist() == [(tokens_of(n) + [PADDING] * 8)[:8] for n in trained]
    assert batch.features[:, 3, 5].tolist() == [n if n // 10 == 3 and n % 2 else 0 for n in trained]
    assert torch.equal(batch.has_features, batch.features.flatten(1).any(1))

    text, image = data.codecs
    row = torch.from_numpy(np.load(original / "token_vocab_table.npy")[5, :8]).float()
    torch.testing.assert_close(text.vectors(torch.tensor(5)), row / row.norm() * 8**0.5)
    torch.testing.assert_close(image.endpoint(batch.x1), (batch.x1.float() - 1) * 0.05)


def test_past_the_memory_limit_other_rows_validate(original, monkeypatch):
    monkeypatch.setattr(rows, "_MOST_ROWS_FOR_THEIR_RULE", 10)
    with pytest.warns(bibridge.BibridgeWarning, match="too many for the authors' validation rule"):
        data = training_data(original)
    assert sorted(one_pass(data.train)[1] + one_pass(data.validation)[1]) == VALID


def test_it_trains_in_place_resumes_and_notices_other_rows(encoded, tmp_path):
    files = sorted(encoded.rglob("*"))
    with_repa = {"repa.weight": 0.5, "data.dino_folder": str(encoded / "dino")}
    train(encoded, tmp_path / "m", **with_repa)
    train(encoded, tmp_path / "m", steps=3, **with_repa)
    assert "train/repa" in (tmp_path / "m" / "progress" / "log.jsonl").read_text()
    assert sorted(encoded.rglob("*")) == files and not (tmp_path / "m" / "run" / "store").exists()
    pipe = bibridge.Pipeline.from_pretrained(tmp_path / "m")
    assert pipe.imagine("red dog")[0].size == (8, 8) and pipe._model.x1.scale == 0.05
    (encoded / "latents_00004.memmap").unlink()
    with pytest.raises(bibridge.BibridgeError, match="The data differs"):
        train(encoded, tmp_path / "m", **with_repa)


def test_rows_without_tokens_are_skipped_aloud_under_our_own_recipe(encoded, tmp_path):
    (encoded / "token_original" / "token_original_filled_00004.memmap").unlink()
    report = bibridge.inspect(encoded)
    assert (report["pairs"], report["skipped"][0]["item"], len(report["skipped"])) == (
        17,
        "shard 00004 row 0",
        8,
    )
    with pytest.warns(bibridge.BibridgeWarning, match="Skipped 8 .*00004"):
        assert bibridge.train(encoded, tmp_path / "m", recipe="laptop", steps=1, set=SMALL).imagine("the")


@pytest.mark.parametrize(
    ("damage", "settings", "message"),
    [
        (
            lambda root: write_config(root / "token_embed_config.json"),
            {},
            "older layout.*no vocabulary table",
        ),
        (
            lambda root: (root / "latents_00003.memmap").write_bytes(b"cut"),
            {},
            "latents_00003.memmap has 3 bytes",
        ),
        (lambda root: (root / "token_vocab_table.npy").unlink(), {}, "Cannot read the vocabulary table"),
        (lambda root: (root / "config.json").write_text("[]"), {}, 'has no "config"'),
        (lambda root: shutil.rmtree(root / "token_original"), {}, "0 filled rows with tokens and 25 without"),
        (lambda root: None, {"repa.weight": 0.5}, "data.dino_folder=FOLDER"),
        (lambda root: None, {"text.tokens": 16}, "holds 12 tokens a caption"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_reason(encoded, tmp_path, damage, settings, message):
    damage(encoded)
    with pytest.raises(bibridge.BibridgeError, match=message):
        train(encoded, tmp_path / "m", **settings)


def test_a_model_is_fine_tuned_on_a_folder_that_was_encoded_alike(original, tmp_path):
    base = train(original, tmp_path / "base")._model
    tuned = bibridge.train(
        original, tmp_path / "m", from_model=tmp_path / "base", steps=2, device="cpu"
    )._model
    assert tuned.history["fine_tuned_from"] == "base" and tuned.config == base.config
    assert not torch.equal(tuned.x0.decoder.net[4].weight, base.x0.decoder.net[4].weight)

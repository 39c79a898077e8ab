"""`train --from`: a model goes on learning from new pairs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from formats.recording import PATCHES
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from stored_things import SMALLEST
from tiny_models import authors_checkpoint, save_tiny_vae, save_word_tokenizer
from toy_cells import KEYS, branching_cells
from toy_data import TRAIN_CAPTIONS, draw_shape, pixels

import bibridge
from bibridge import BibridgeError, Pipeline
from bibridge.config.presets import flatten
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import KnownWords, random_table, train_tokenizer, with_new_words
from bibridge.training.trainer import Trainer

pytestmark = [
    pytest.mark.filterwarnings("error::bibridge.BibridgeWarning"),
    # The shared model comes first, so that it is trained with its plots.
    pytest.mark.usefixtures("shapes_model", "less_waiting"),
]

TESTS = Path(__file__).parents[1]


def draw_cross(colour):
    image = Image.new("RGB", (32, 32), "white")
    for box in ((0, 12, 31, 19), (12, 0, 19, 31)):
        ImageDraw.Draw(image).rectangle(box, colour)
    return image


CROSSES = {"large red cross": draw_cross((220, 30, 30)), "large blue cross": draw_cross((40, 60, 220))}
PICTURES = CROSSES | {caption: draw_shape(caption) for caption in TRAIN_CAPTIONS}


@pytest.fixture(scope="module")
def crosses(tmp_path_factory):
    """A new word, and known words in a letter case that the model never saw."""
    folder = tmp_path_factory.mktemp("crosses")
    for number, caption in enumerate([*CROSSES, "small green disc", "large black square"]):
        PICTURES[caption].save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text(caption.capitalize())
    return folder


@pytest.fixture
def before_any_step(monkeypatch):
    """Makes `train` return the model that it would have started from."""
    monkeypatch.setattr(Trainer, "run", lambda self: self.model.eval())


def tune(data, out, model, **keywords):
    return bibridge.train(data, out, from_model=model, device="cpu", **keywords)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def history(folder):
    return json.loads((folder / "config.json").read_text())["history"]


def test_new_words_become_whole_tokens_and_known_words_keep_theirs():
    old = ["a red fox", "snake_case foxes", "a fox (reddish)", "हिन्दी"]
    tokenizer, known = train_tokenizer(old, 262), KnownWords.count(old)
    grown = with_new_words(tokenizer, known, ["a foxglove", "snake (Zoë's) foxes", "हिन्दी"])
    assert tokenizer.get_vocab().items() < grown.get_vocab().items()
    assert grown.get_vocab_size() == 262 + 2
    assert [grown.encode(text).ids for text in old] == [tokenizer.encode(text).ids for text in old]
    assert grown.encode("foxglove").ids == [262]
    assert grown.decode(grown.encode("a foxglove (Zoë's)").ids).strip() == "a foxglove (Zoë's)"


@pytest.mark.parametrize("trained", [False, True])
def test_an_extended_decoder_keeps_its_logits(trained):
    table = random_table(20, 16)
    decoder = TokenDecoder(16, 8, 15) if trained else TokenDecoder.nearest(table[:15])
    extended = decoder.extended(table[15:], trained)
    torch.testing.assert_close(extended(table)[:, :15], decoder(table))
    assert torch.equal(extended.read(table), decoder.read(table) if trained else torch.arange(20))


def test_before_any_step_it_is_the_original(
    crosses, shapes_model, shapes_pipeline, tmp_path, before_any_step
):
    start = tune(crosses, tmp_path / "m", shapes_model)
    old, new = shapes_pipeline._model, start._model
    assert len(new.x0.table) == len(old.x0.table) + 1
    assert new.x0.words.words == [*old.x0.words.words, "cross"]
    assert start.imagine(TRAIN_CAPTIONS) == shapes_pipeline.imagine(TRAIN_CAPTIONS)
    shapes = [draw_shape(caption) for caption in TRAIN_CAPTIONS]
    assert start.caption(shapes) == shapes_pipeline.caption(shapes)
    assert (start._model.history["recipe"]["train"]["steps"], new.config) == (300, old.config)


def test_the_first_machines_compiler_is_not_assumed(crosses, shapes_model, tmp_path, before_any_step):
    config = shutil.copytree(shapes_model, tmp_path / "compiled") / "config.json"
    header = json.loads(config.read_text())
    header["history"]["recipe"]["train"]["compile"] = True
    config.write_text(json.dumps(header))
    assert tune(crosses, tmp_path / "m", config.parent)._model.history["recipe"]["train"]["compile"] is None


def test_it_is_scored_on_prompts_in_the_letter_case_that_it_learned(
    crosses, shapes_model, tmp_path, before_any_step
):
    pipe = tune(crosses, tmp_path / "m", shapes_model)

    def error(spell):
        rows = [(draw_shape(caption), spell(caption), "test") for caption in TRAIN_CAPTIONS[:4]]
        report = bibridge.evaluate(rows, model=pipe, judge="all=none", sources=0, steps=2)
        return report["results"][0]["scores"]["pixel_mse"]["value"]

    assert error(str.title) == error(str)


def test_learned_rows_follow_their_tokens_when_an_unused_one_joins(shapes, tmp_path, request):
    """Signs are among the first ids, so they come before every word in the rows that are learned."""
    (data := tmp_path / "data").mkdir()
    for number, caption in enumerate(["red!", "blue cross"]):
        draw_cross("red").save(data / f"{number}.png")
        (data / f"{number}.txt").write_text(caption)
    old = bibridge.train(shapes, tmp_path / "base", steps=1, set=PATCHES, device="cpu")._model
    request.getfixturevalue("before_any_step")
    new = tune(data, tmp_path / "m", tmp_path / "base")._model
    ids = torch.cat([torch.tensor([-1]), old.x0.token_counts.nonzero()[:, 0]])
    before, after = old.predictor.tokens, new.predictor.tokens
    assert len(after.kinds) == len(before.kinds) + 2
    assert torch.equal(after.kinds[after.class_of_token[ids]], before.kinds)
    assert torch.equal(new.x0.token_counts[ids[1:]], old.x0.token_counts[ids[1:]])


def test_it_draws_and_captions_a_new_word_and_leaves_the_original(crosses, shapes_model, tmp_path, cli):
    original, out = contents(shapes_model), tmp_path / "m"
    status, _, errors = cli("train", crosses, "--from", shapes_model, "--out", out, "--steps", 150)
    assert status == 0 and "Words that are new to shapes: cross." in errors
    assert contents(shapes_model) == original

    pipe = Pipeline.from_pretrained(out, device="cpu")
    assert pipe.caption(CROSSES.values()) == list(CROSSES)
    for caption, image in zip(CROSSES, pipe.imagine(CROSSES), strict=True):
        assert (
            min(PICTURES, key=lambda name: np.square(pixels(PICTURES[name]) - pixels(image)).sum()) == caption
        )
    assert history(out)["fine_tuned_from"] == "shapes"
    assert history(out)["origin"]["history"] == history(shapes_model)
    assert str(shapes_model.parent) not in (out / "config.json").read_text()


def test_it_resumes_from_its_own_copy_of_the_model(crosses, shapes_model, tmp_path):
    steady, out = {"train.cooldown": 0}, tmp_path / "m"
    tune(crosses, tmp_path / "whole", shapes_model, steps=4, set=steady)
    start = shutil.copytree(shapes_model, tmp_path / "start")
    tune(crosses, out, start, steps=2, set=steady)
    with pytest.raises(BibridgeError, match="whose weights differ"):
        tune(crosses, out, tmp_path / "whole", steps=4, set=steady)
    shutil.rmtree(start)
    tune(crosses, out, None, steps=3)
    with pytest.warns(bibridge.BibridgeWarning, match="start has changed"):
        tune(crosses, out, shutil.copytree(tmp_path / "whole", start), steps=4, set=steady)
    whole, resumed = (load_file(folder / "network.safetensors") for folder in (tmp_path / "whole", out))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_a_gpu_recipe_is_fitted_to_a_cpu_once(crosses, shapes_model, tmp_path):
    model = shutil.copytree(shapes_model, tmp_path / "from-a-gpu")
    config = json.loads((model / "config.json").read_text())
    config["history"]["recipe"]["train"] |= {
        "batch_size": 256,
        "steps": None,
        "minutes": 600,
        "precision": "bfloat16",
        "tracker": "wandb",
        "ema": 0.9999,
        "learning_rate": 3e-3,
        "weight_decay": 0.02,
    }
    config["history"]["recipe"]["data"]["text_column"] = "of_other_data"
    (model / "config.json").write_text(json.dumps(config))
    tune(crosses, tmp_path / "once", model, steps=1)
    tune(crosses, tmp_path / "twice", tmp_path / "once", steps=1)
    expected = {
        "batch_size": 32,
        "precision": "auto",
        "ema": 0.99,
        "learning_rate": 1e-3,
        "weight_decay": 0.02,
    }
    for name in ("once", "twice"):
        assert expected.items() <= history(tmp_path / name)["recipe"]["train"].items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "network.width=128"], "network.width is 32, not '128'"),
        (["--set", "network.size=small"], "network.depth is 1, not 6"),
        (["--set", "transport.kind=flow"], "transport.kind is 'bridge', not 'flow'"),
        (["--set", "image.size=64"], "image.size is 16, not '64'"),
        (["--set", "network.widht=64"], "Did you mean 'network.width'"),
        (["--set", "repa.weight=0.5"], "no head for REPA"),
        (["--time-key", "day"], "--time-key cannot be used with images"),
    ],
)
def test_what_contradicts_the_model_is_refused(flags, message, crosses, shapes_model, tmp_path, cli):
    status, _, errors = cli("train", crosses, "--from", shapes_model, "--out", tmp_path / "m", *flags)
    assert status == 2 and message in " ".join(errors.split())
    assert not (tmp_path / "m").exists()


def test_what_agrees_with_the_model_is_taken(crosses, shapes_model, tmp_path, before_any_step):
    (recipe := tmp_path / "mine.toml").write_text("[train]\nlearning_rate = 0.01\n[image]\nsize = 16")
    start = tune(crosses, tmp_path / "m", shapes_model, recipe=recipe, set=["transport.volatility=3"])
    assert flatten(start._model.history["recipe"])["train.learning_rate"] == 0.01


@pytest.mark.parametrize("inside", [".", "tuned"])
def test_the_original_is_never_the_out_folder(inside, crosses, shapes_model):
    with pytest.raises(BibridgeError, match="never changes"):
        tune(crosses, shapes_model / inside, shapes_model, steps=501)


def test_a_store_must_be_encoded_as_the_model_encodes(crosses, shapes_model, tmp_path):
    tune(shapes_model / "run" / "store", tmp_path / "m", shapes_model, steps=1)
    assert history(tmp_path / "m")["training_pairs"] == len(TRAIN_CAPTIONS)
    store = bibridge.prepare(crosses, tmp_path / "store", set=SMALLEST["images"], device="cpu")
    with pytest.raises(BibridgeError, match="another tokenizer.*image codec.*images themselves"):
        tune(store, tmp_path / "other", shapes_model, steps=1)


def test_cells_stay_in_the_models_space(tmp_path, monkeypatch):
    first, second = (branching_cells(clones=30, genes=30, seed=seed) for seed in (0, 1))
    base = bibridge.train(first, tmp_path / "base", steps=5, set=SMALLEST["cells"], device="cpu", **KEYS)
    second.obs = second.obs.rename(columns={"clone": "barcode"})
    tuned = tune(second, tmp_path / "m", tmp_path / "base", steps=5, clone_key="barcode")
    assert np.array_equal(tuned._model.x0.store(first), base._model.x0.store(first))
    assert list(tuned.fates(second, count=2).columns) == list(base.fates(first, count=2).columns)
    # Evaluation finds its split here, so it must be that of the new clones.
    assert Pipeline.from_pretrained(tmp_path / "m")._model.x0.settings.clone_key == "barcode"
    with pytest.raises(BibridgeError, match="cells.to_time is '6', not '4'"):
        tune(first, tmp_path / "other", tmp_path / "base", to_time=4)

    monkeypatch.setattr(Trainer, "run", lambda self: self.model.eval())
    first.obs["cell_type"] = first.obs["cell_type"].cat.rename_categories({"Monocyte": "Mast"})
    start = tune(first, tmp_path / "start", tmp_path / "base")
    assert np.allclose(start.translate(first), base.translate(first))
    assert "Mast" in start.fates(first, count=1)


def test_a_preset_tunes_a_model_that_has_a_network_for_each_direction(tmp_path):
    sides = dict(zip(("source", "target"), np.random.default_rng(0).normal(size=(2, 50, 2)), strict=True))
    bibridge.train(out=tmp_path / "base", steps=1, set={"network.shared": False}, device="cpu", **sides)
    (tmp_path / "mine.toml").write_text('base = "tables"')
    (tmp_path / "one.toml").write_text('base = "tables"\nnetwork.shared = true')
    for number, recipe in enumerate(["tables", tmp_path / "mine.toml"]):
        with pytest.warns(bibridge.BibridgeWarning, match="keeps network.shared of base"):
            tuned = tune(None, tmp_path / str(number), tmp_path / "base", steps=1, recipe=recipe, **sides)
        assert len(tuned._model.predictor.networks) == 2
    with pytest.raises(bibridge.BibridgeError, match="network.shared"):
        tune(None, tmp_path / "m", tmp_path / "base", steps=1, recipe=tmp_path / "one.toml", **sides)


def test_tables_learn_a_new_relation_in_the_same_slots(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 2))
    np.savez(tmp_path / "first.npz", rna=x, atac=x)
    np.savez(tmp_path / "second.npz", rna=x, atac=-x)
    small = {"network.width": 32, "network.depth": 1, "train.batch_size": 64, "train.learning_rate": 0.03}
    slots = {"source": "rna", "target": "atac"}
    base = bibridge.train(
        tmp_path / "first.npz", tmp_path / "base", steps=60, set=small, device="cpu", **slots
    )
    tuned = tune(tmp_path / "second.npz", tmp_path / "m", tmp_path / "base", steps=150)
    assert np.corrcoef(base.translate(x).ravel(), x.ravel())[0, 1] > 0.5
    assert np.corrcoef(tuned.translate(x).ravel(), x.ravel())[0, 1] < -0.5
    tune(None, tmp_path / "arrays", tmp_path / "base", steps=1, source=x, target=-x)
    with pytest.raises(BibridgeError, match="tables.source is 'rna', not 'atac'"):
        tune(tmp_path / "second.npz", tmp_path / "other", tmp_path / "base", source="atac", target="rna")


def test_an_imported_model_keeps_its_tokenizer_and_trains_its_decoder(crosses, tmp_path):
    vectors = load_file(TESTS / "conformance" / "vectors.safetensors")
    weights = {
        name.removeprefix("model."): value for name, value in vectors.items() if name.startswith("model.")
    }
    table = random_table(23, 32)
    np.save(tmp_path / "table.npy", table.numpy())
    torch.save(authors_checkpoint(weights, TokenDecoder.nearest(table).state_dict()), tmp_path / "a.pt")
    parts = {"vae": save_tiny_vae(tmp_path / "vae"), "text_model": save_word_tokenizer(tmp_path / "text", 23)}
    base = bibridge.import_checkpoints(
        tmp_path / "a.pt", tmp_path / "base", table=tmp_path / "table.npy", heads=2, device="cpu", **parts
    )._model
    with pytest.warns(bibridge.BibridgeWarning, match="can only caption"):
        bibridge.import_checkpoints(tmp_path / "a.pt", tmp_path / "no-table", heads=2, **parts)
    for folder in parts.values():
        shutil.rmtree(folder)

    with pytest.raises(BibridgeError, match="without its vocabulary table"):
        tune(crosses, tmp_path / "m", tmp_path / "no-table")
    with pytest.warns(bibridge.BibridgeWarning, match="2 steps are too few"):
        tune(
            crosses,
            tmp_path / "m",
            tmp_path / "base",
            steps=3,
            set=["train.batch_size=4", "sampling.steps=2"],
        )
    tuned = Pipeline.from_pretrained(tmp_path / "m", device="cpu")._model
    assert tuned.config.network == base.config.network
    assert [codec.fingerprint() for codec in tuned.codecs] == [codec.fingerprint() for codec in base.codecs]
    assert not torch.equal(tuned.x0.decoder.net[4].weight, base.x0.decoder.net[4].weight)
    torch.testing.assert_close(tuned.predictor.state_dict(), base.predictor.state_dict(), rtol=0, atol=1e-3)

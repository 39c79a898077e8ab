import json
import os
import shutil
import signal

import pytest
import torch
from safetensors.torch import load_file
from toy_data import TEST_CAPTIONS, TINY, TRAIN_CAPTIONS, draw_shape

import bibridge
from bibridge.runtime.files import locked
from bibridge.training.learner import Learner


def train(data, out, steps=6, settings=None, **options):
    return bibridge.train(data, out, steps=steps, set=TINY | (settings or {}), device="cpu", **options)


def weights(folder):
    return load_file(folder / "network.safetensors")


def same_weights(a, b):
    return all(torch.equal(value, weights(b)[name]) for name, value in weights(a).items())


def checkpoints(folder):
    return sorted(path.name for path in (folder / "run" / "checkpoints").glob("step-*"))


@pytest.fixture
def at_step(monkeypatch):
    """Calls a function with the learner, once, just before the given step is learned."""

    def install(when, action):
        learn, pending = Learner.learn, [action]

        def interfering(self, batch, step, progress):
            if step == when and pending:
                pending.pop()(self)
            return learn(self, batch, step, progress)

        monkeypatch.setattr(Learner, "learn", interfering)

    return install


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_resuming_gives_the_same_weights(shapes, tmp_path, at_step, number, ending):
    train(shapes, tmp_path / "alone")
    at_step(2, lambda _: os.kill(os.getpid(), number))
    with pytest.raises(ending):
        train(shapes, tmp_path / "stopped")
    assert checkpoints(tmp_path / "stopped") == ["step-000000003"]
    assert bibridge.Pipeline.from_pretrained(tmp_path / "stopped").imagine("red")
    train(shapes, tmp_path / "stopped")
    assert same_weights(tmp_path / "alone", tmp_path / "stopped")


def test_the_seed_decides_the_weights_and_global_random_state_is_left_alone(shapes, tmp_path):
    before = torch.random.get_rng_state()
    train(shapes, tmp_path / "a", seed=1)
    train(shapes, tmp_path / "b", seed=2)
    assert not same_weights(tmp_path / "a", tmp_path / "b")
    assert torch.equal(before, torch.random.get_rng_state())


def test_passes_of_a_batch_add_up_to_the_batch(shapes, tmp_path):
    settings = {"text.decoder": "trained", "train.optimizer": "adamw", "train.precision": "float32"}
    train(shapes, tmp_path / "whole", settings=settings)
    train(shapes, tmp_path / "split", settings=settings | {"train.micro_batch": 5})
    torch.testing.assert_close(weights(tmp_path / "whole"), weights(tmp_path / "split"), atol=2e-4, rtol=0)


def test_a_finished_run_is_left_alone_and_a_larger_budget_goes_on(shapes, tmp_path, capsys):
    train(shapes, tmp_path / "m")
    shutil.copytree(tmp_path / "m", tmp_path / "before")
    (card := tmp_path / "m" / "README.md").write_text("My licence")
    train(shapes, tmp_path / "m")
    assert "has finished" in capsys.readouterr().err
    assert card.read_text() == "My licence"
    assert same_weights(tmp_path / "m", tmp_path / "before")
    train(shapes, tmp_path / "m", steps=9)
    assert checkpoints(tmp_path / "m") == ["step-000000006", "step-000000009"]
    assert card.read_text() == "My licence"


def test_a_run_that_stopped_early_goes_on_without_its_patience(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Learner, "validate", lambda *_: {"forward": 1.0, "reverse": 1.0})
    table = torch.arange(40.0).reshape(20, 2).numpy()

    def kept_step(patience):
        settings = {"train": {"patience": patience, "validate_every": 1, "batch_size": 4}, "network.width": 8}
        bibridge.train((table, -table), tmp_path / "m", steps=5, set=settings, device="cpu")
        return json.loads((tmp_path / "m" / "config.json").read_text())["history"]["steps"]

    assert kept_step(1) == kept_step(1) == 1
    assert "A larger train.patience would go on from step 2" in capsys.readouterr().err
    best = shutil.copytree(tmp_path / "m", tmp_path / "best")
    assert kept_step(None) == 5
    assert not same_weights(tmp_path / "m", best)


def test_a_compiler_that_fails_is_explained_and_can_be_left_out_on_resuming(shapes, tmp_path, monkeypatch):
    def no_compiler(*_):
        raise torch._dynamo.exc.BackendCompilerFailed(no_compiler, OSError("no C compiler"), None)

    monkeypatch.setattr(torch, "compile", lambda *_, **__: no_compiler)
    train(shapes, tmp_path / "m", steps=1)
    with pytest.raises(bibridge.BibridgeError, match="train.compile=false"):
        train(shapes, tmp_path / "m", steps=2, settings={"train.compile": True})
    train(shapes, tmp_path / "m", steps=2, settings={"train.compile": False})


def test_a_budget_in_minutes_is_spent(shapes, tmp_path):
    bibridge.train(shapes, tmp_path / "m", minutes=0.01, set=TINY)
    assert json.loads((tmp_path / "m" / "config.json").read_text())["history"]["minutes"] >= 0.01


def test_progress_is_logged_plotted_and_sampled(shapes_model):
    lines = [json.loads(line) for line in (shapes_model / "progress" / "log.jsonl").read_text().splitlines()]
    assert lines[-1]["step"] == 500
    assert all(lines[-1][loss] < lines[0][loss] / 3 for loss in ("train/forward", "train/reverse"))
    assert (shapes_model / "progress" / "loss.png").is_file()
    assert len(list((shapes_model / "progress").glob("samples-*.png"))) == 10


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(shapes, tmp_path, at_step):
    at_step(3, lambda learner: learner._live.predictor.networks[0].outputs[0].bias.data.fill_(torch.nan))
    with pytest.raises(bibridge.BibridgeError, match=r"step 4: the forward loss was nan.*step-000000002"):
        train(shapes, tmp_path / "m", checkpoint_every=2)
    assert all(value.isfinite().all() for value in weights(tmp_path / "m").values())


def test_a_damaged_checkpoint_falls_back_to_the_one_before(shapes, tmp_path):
    train(shapes, tmp_path / "m", checkpoint_every=2)
    shutil.copytree(tmp_path / "m", tmp_path / "before")
    newest = tmp_path / "m" / "run" / "checkpoints" / "step-000000006" / "optimiser.safetensors"
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    with pytest.warns(bibridge.BibridgeWarning, match="damaged.*step-000000004"):
        train(shapes, tmp_path / "m")
    assert same_weights(tmp_path / "m", tmp_path / "before")


def test_resuming_with_other_settings_or_data_is_refused(shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    train(data, tmp_path / "m")
    with pytest.raises(bibridge.BibridgeError, match="train.clip was 1.0 and is now 2.0"):
        train(data, tmp_path / "m", settings={"train.clip": 2})
    (data / "metadata.csv").write_text((data / "metadata.csv").read_text().replace(",small red", ",tiny red"))
    with pytest.raises(bibridge.BibridgeError, match="the data has changed"):
        train(data, tmp_path / "m")


def test_a_first_attempt_that_failed_does_not_bind_the_second(shapes, tmp_path):
    with pytest.raises(bibridge.BibridgeError, match="text.tokens = 800 is more than"):
        train(shapes, tmp_path / "m", settings={"text.tokens": 800})
    assert train(shapes, tmp_path / "m").imagine("red")


def test_no_file_of_the_users_is_overwritten(shapes, shapes_pipeline, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(bibridge.BibridgeError, match="already exists"):
        train(shapes, tmp_path)
    with pytest.raises(bibridge.BibridgeError, match="already exists"):
        shapes_pipeline.save_pretrained(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    shapes_pipeline.save_pretrained(tmp_path / "saved")
    with pytest.raises(bibridge.BibridgeError, match="already holds a model"):
        train(shapes, tmp_path / "saved")


def test_two_runs_cannot_share_a_folder(shapes, tmp_path):
    with locked(tmp_path / "m"), pytest.raises(bibridge.BibridgeError, match="Another bibridge job"):
        train(shapes, tmp_path / "m")


def test_held_out_rows_touch_neither_the_codecs_nor_the_weights(tmp_path):
    rows = [{"image": draw_shape(caption), "text": caption, "split": "train"} for caption in TRAIN_CAPTIONS]
    held = [
        {"image": draw_shape(caption), "text": "zebra", "split": split}
        for caption, split in zip(TEST_CAPTIONS, ("test", "validation"), strict=True)
    ]
    train(rows, tmp_path / "without")
    train(rows + held, tmp_path / "with")
    assert same_weights(tmp_path / "with", tmp_path / "without")
    assert "zebra" not in (tmp_path / "with" / "x0-tokenizer.json").read_text()
    assert "validation/forward" in (tmp_path / "with" / "progress" / "log.jsonl").read_text()
    with pytest.raises(bibridge.BibridgeError, match="no training rows"):
        train(held, tmp_path / "none")


def test_the_defaults_suit_a_folder_of_two_photos_with_long_captions(tmp_path, capsys):
    for name, words in (("small red disc", 50), ("large blue square", 200)):
        draw_shape(name).resize((300, 180)).save(tmp_path / f"{name}.jpg")
        (tmp_path / f"{name}.txt").write_text(" ".join([name] + ["and"] * words))
    (tmp_path / "broken.jpg").write_bytes(b"not a picture")
    (tmp_path / "broken.txt").write_text("a caption")
    with pytest.warns(bibridge.BibridgeWarning, match="Skipped 1 "):
        pipe = bibridge.train(tmp_path, tmp_path / "m", steps=1, device="cpu")
    notes = capsys.readouterr().err
    assert "128 tokens a caption; 1 captions were cut short" in notes
    assert "reconstruction error" in notes
    assert pipe.imagine("small red disc")[0].size == (64, 64)

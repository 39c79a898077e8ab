import importlib.util
import sys
from unittest.mock import MagicMock

import pytest
import torch
from formats.recording import PATCHES
from scale_data import model_tensors

import bibridge


def train(data, out, steps=2, **settings):
    named = {f"train.{key}": value for key, value in settings.items()}
    return bibridge.train(data, out, steps=steps, set=PATCHES | {"network.depth": 3} | named, device="cpu")


def test_activation_checkpointing_keeps_less_and_learns_the_same(shapes, tmp_path):
    def numbers_kept(out, checkpointing):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            train(shapes, out, activation_checkpointing=checkpointing)
        return sum(sizes)

    assert numbers_kept(tmp_path / "a", True) < numbers_kept(tmp_path / "b", False) / 2
    torch.testing.assert_close(model_tensors(tmp_path / "a"), model_tensors(tmp_path / "b"), atol=0, rtol=0)


def test_a_missing_tracker_says_how_to_install_it_before_any_work(shapes, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(bibridge.BibridgeError, match="pip install wandb"):
        train(shapes, tmp_path / "m", tracker="wandb")
    assert not (tmp_path / "m").exists()


def test_wandb_gets_the_log_only_on_request_and_one_run_across_resumes(shapes, tmp_path, monkeypatch):
    wandb = MagicMock(__spec__=importlib.util.spec_from_loader("wandb", None))
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    train(shapes, tmp_path / "m", steps=1)
    assert not wandb.mock_calls
    for steps in (2, 3):
        train(shapes, tmp_path / "m", steps, tracker="wandb")
    first, second = (call.kwargs["id"] for call in wandb.init.call_args_list)
    run = wandb.init.return_value
    assert wandb.init.call_args.kwargs["reinit"] == "create_new"  # The mock has a run of the caller's open.
    assert first == second and run.finish.call_count == 2
    for key in ("train/forward", "samples"):
        assert [call.kwargs["step"] for call in run.log.call_args_list if key in call.args[0]] == [2, 3]
    assert wandb.Image.call_args.args[0].endswith("samples-000000003.png")


def test_tensorboard_gets_the_log(shapes, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    for steps in (2, 3):
        train(shapes, tmp_path / "m", steps, tracker="tensorboard")
    written = events.EventAccumulator(str(tmp_path / "m" / "progress" / "tensorboard")).Reload()
    assert [event.step for event in written.Scalars("train/forward")] == [2, 3]
    assert [event.step for event in written.Images("samples")] == [2, 3]

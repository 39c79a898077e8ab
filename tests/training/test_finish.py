"""The finishing stage, with a ResNet of random weights."""

import pytest
import torch
from toy_data import TINY

import bibridge
from bibridge.core.noise import SeededNoise
from bibridge.modalities.picture.finish import PictureFinish
from bibridge.modalities.picture.settings import FinishSettings

pytestmark = pytest.mark.usefixtures("no_loss_plots")
FINISHED = TINY | {"finish": {"share": 0.5, "features": None}}


@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_each_loss_moves_only_its_own_weights(channels):
    finish = PictureFinish(FinishSettings(share=1, features=None), channels)
    made, real, source = torch.randn(3, 2, 5, 16, 16, generator=torch.Generator().manual_seed(0))
    own, critics = finish.losses(
        made.requires_grad_(), real, source, torch.zeros(2), SeededNoise(0, torch.arange(2))
    )
    critics.sum().backward(retain_graph=True)
    assert made.grad is None and all(weight.grad is not None for weight in finish.parameters())
    finish.zero_grad()
    own.sum().backward()
    assert made.grad[:, :channels].any() and not made.grad[:, channels:].any()
    assert all(weight.grad is None for weight in finish.parameters())


def test_a_run_that_is_stopped_in_its_finish_ends_as_one_that_is_not(shapes, tmp_path):
    def train(name, callback):
        return bibridge.train(
            shapes, tmp_path / name, steps=8, set=FINISHED, device="cpu", callbacks=callback
        )

    steps = []
    whole = train("whole", steps.append)._model.predictor.state_dict()
    assert ["critic" in step.losses for step in steps] == [False] * 4 + [True] * 4
    train("stopped", lambda step: step.step == 6 and step.stop())
    torch.testing.assert_close(train("stopped", ())._model.predictor.state_dict(), whole, rtol=0, atol=0)


def test_training_goes_on_without_the_hub(shapes, tmp_path, monkeypatch, capsys):
    def offline(*_):
        raise OSError("There is no connection.")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    bibridge.train(shapes, tmp_path / "m", steps=2, set=TINY | {"finish": {"share": 1}}, device="cpu")
    assert "cannot be fetched" in capsys.readouterr().err
    with pytest.raises(bibridge.BibridgeError, match="finish.features = mine/net is no ResNet-18"):
        bibridge.train(
            shapes, tmp_path / "n", steps=2, set=TINY | {"finish": {"share": 1, "features": "mine/net"}}
        )

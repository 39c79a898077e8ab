"""bfloat16 on a CPU. Where the processor lacks it, torch emulates it, which is fast enough for tiny networks."""

import numpy as np
import pytest
import torch
from toy_data import TINY, TRAIN_CAPTIONS, draw_shape, nearest_shape

import bibridge
from bibridge.config.recipe import NetworkSettings
from bibridge.networks import precision

LARGE, SHAPE = {"width": 384, "heads": 6, "patch": 2}, (4, 32, 32)


@pytest.mark.parametrize(
    ("network", "has_it", "gain", "switch", "chosen"),
    [
        (LARGE, True, 3.0, "", torch.bfloat16),
        ({"kind": "picture-unet", "width": 32}, True, 3.0, "", torch.bfloat16),
        (LARGE, True, 1.1, "", torch.float32),
        (LARGE, True, 3.0, "0", torch.float32),
        # A gain of None would fail the comparison, so these also show that no trial is run.
        (LARGE, False, None, "", torch.float32),
        ({"width": 128}, True, None, "", torch.float32),
        (LARGE | {"kind": "mlp"}, True, None, "", torch.float32),
    ],
)
def test_it_takes_the_hardware_a_gain_and_a_large_network(monkeypatch, network, has_it, gain, switch, chosen):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: has_it)
    monkeypatch.setattr(precision, "bfloat16_gain", lambda: gain)
    monkeypatch.setenv(precision.SWITCH, switch)
    assert precision.network_dtype(NetworkSettings(**network), SHAPE, torch.device("cpu")) == chosen


def test_a_model_draws_and_reads_the_same_in_bfloat16(shapes_pipeline, monkeypatch):
    captions = TRAIN_CAPTIONS[::4]
    monkeypatch.setenv(precision.SWITCH, "0")
    plain = np.array(shapes_pipeline.imagine(captions, steps=6), dtype=float)
    monkeypatch.setenv(precision.SWITCH, "1")
    halved = shapes_pipeline.imagine(captions, steps=6)
    assert 0 < np.abs(np.array(halved) - plain).mean() < 2
    assert list(map(nearest_shape, halved)) == captions
    assert shapes_pipeline.caption(list(map(draw_shape, captions)), steps=6) == captions


@pytest.mark.usefixtures("no_loss_plots")
@pytest.mark.parametrize(
    "network", [{}, {"network.kind": "unet", "network.width": 8, "network.writer_depth": 1}]
)
def test_training_has_nearly_the_same_losses_in_bfloat16(shapes, tmp_path, monkeypatch, network):
    def losses(switch):
        monkeypatch.setenv(precision.SWITCH, switch)
        steps, settings = [], TINY | network | {"train.batch_size": 8}
        bibridge.train(
            shapes,
            tmp_path / switch,
            recipe="laptop",
            steps=3,
            set=settings,
            device="cpu",
            callbacks=steps.append,
        )
        return steps[-1].losses

    halved, plain = losses("1"), losses("0")
    assert halved != plain and halved == pytest.approx(plain, rel=0.03)

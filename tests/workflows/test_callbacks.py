"""A user's callbacks and extra loss term."""

import json

import numpy as np
import pytest
from toy_data import TINY

import bibridge
from bibridge import BibridgeError

pytestmark = pytest.mark.usefixtures("no_loss_plots")
ROWS = np.random.default_rng(0).normal(size=(200, 2))
QUICK = {"network": {"width": 16, "depth": 1}, "train": {"batch_size": 32, "learning_rate": 0.02, "ema": 0.5}}


def train(out, steps, settings=None, **more):
    return bibridge.train(
        source=ROWS, target=-ROWS, out=out, steps=steps, set=QUICK | (settings or {}), **more
    )


def test_callbacks_see_every_step_can_sample_and_can_stop_the_run(tmp_path):
    seen = []

    def note(step):
        seen.append(
            (step.step, step.progress, sorted(step.losses), step.pipeline.translate(ROWS[:2], steps=2).shape)
        )

    train(tmp_path, 4, callbacks=[note, lambda step: step.step == 2 and step.stop()])
    assert len(seen) == json.loads((tmp_path / "config.json").read_text())["history"]["steps"] == 2
    train(tmp_path, 4, callbacks=note)
    assert seen == [(step, step / 4, ["forward", "reverse"], (2, 1, 2)) for step in (1, 2, 3, 4)]


def test_an_extra_loss_shapes_what_is_learned_and_is_logged(tmp_path):
    def toward_three(prediction):
        return 100 * (prediction.expected - 3).square().mean(1) * (not prediction.reverse)

    pipe = train(tmp_path, 100, {"train.patience": None}, extra_loss=toward_three)
    assert pipe.translate(ROWS).mean() > 2 and abs(pipe.translate(-ROWS, reverse=True).mean()) < 1
    assert "train/extra" in (tmp_path / "progress" / "log.jsonl").read_text()
    with pytest.raises(BibridgeError, match="trained with an extra_loss"):
        train(tmp_path, 101, {"train.patience": None})
    train(tmp_path, 101, {"train.patience": None}, extra_loss=lambda prediction: 0 * prediction.t)


def test_gradients_reach_the_network_through_expected_text(shapes, tmp_path):
    reached = {}

    def note(prediction):
        reached.setdefault(prediction.reverse, prediction.expected.requires_grad)
        return prediction.expected.square().mean()

    bibridge.train(shapes, tmp_path, steps=1, set=TINY, extra_loss=note)
    assert reached == {False: True, True: True}


def test_mistakes_are_named(tmp_path):
    with pytest.raises(BibridgeError, match=r"extra_loss returned shape \(32, 2\).*\(32,\)"):
        train(tmp_path, 1, extra_loss=lambda prediction: prediction.expected)
    with pytest.raises(BibridgeError, match="callback must be a function"):
        train(tmp_path, 1, callbacks=[3])

import numpy as np
import pytest
import torch
from toy_data import TINY, TRAIN_CAPTIONS, draw_shape, nearest_shape

import bibridge
from bibridge.core.noise import SeededNoise
from bibridge.runtime import cuda_graphs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
FLOAT32 = {"train.precision": "float32", "train.optimizer": "adamw"}


def test_noise_is_the_same_as_on_the_cpu():
    on_cpu, on_gpu = (
        SeededNoise(0, torch.arange(9)).normal(torch.empty(9, 99, device=d)) for d in ("cpu", "cuda")
    )
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-4, rtol=0)


def test_a_run_moves_between_devices_and_does_everything(shapes, tmp_path):
    bibridge.train(shapes, tmp_path / "m", recipe="laptop", steps=20, set=TINY, device="cpu")
    pipe = bibridge.train(shapes, tmp_path / "m", recipe="laptop", steps=500, set=TINY)
    assert pipe._model.device.type == "cuda"
    disc = draw_shape("large red disc")
    for device in ("cuda", "cpu"):
        pipe.to(device)
        assert (
            np.mean(np.array(list(map(nearest_shape, pipe.imagine(TRAIN_CAPTIONS)))) == TRAIN_CAPTIONS) > 0.9
        )
        assert pipe.caption(disc, guidance=0.5) == ["large red disc"]
        assert nearest_shape(pipe.vary(disc, strength=0.2)[0]) == "large red disc"
        assert nearest_shape(pipe.edit(disc, replace="red=green").images[-1]) == "large green disc"


def test_the_authors_objective_trains_in_bfloat16(shapes, tmp_path):
    settings = TINY | {
        "text": {"model": None, "tokens": 4},
        "repa.weight": 0,
        "image.vae": None,
        "image.smallest_side": 1,
    }
    pipe = bibridge.train(
        shapes,
        tmp_path / "m",
        recipe="paper-xl",
        steps=3,
        set=settings | {"network.heads": 2, "network.repa_width": 0},
    )
    assert pipe.imagine("red", steps=5)[0].size == (16, 16)


def test_tables_train_and_translate(tmp_path):
    source = np.random.default_rng(0).normal(size=(500, 2))
    pipe = bibridge.train(
        source=source, target=5 * source, out=tmp_path / "m", steps=400, set={"train.ema": 0.9}
    )
    assert np.abs(pipe.translate(source, count=8).mean(1) - 5 * source).mean() < 1
    fast = bibridge.distill(source=source, target=5 * source, model=pipe, out=tmp_path / "fast", steps=100)
    assert np.abs(fast.translate(source, count=8).mean(1) - 5 * source).mean() < 1


@pytest.mark.parametrize(
    "settings",
    [{}, {"train.compile": True}, {"train.jitter": 0.03, "train.micro_batch": 12, "text.decoder": "trained"}],
)
def test_a_graph_learns_what_plain_steps_do(shapes, tmp_path, monkeypatch, settings):
    def weights(name):
        pipe = bibridge.train(
            shapes, tmp_path / name, recipe="laptop", steps=8, set=TINY | settings | FLOAT32
        )
        return pipe._model.predictor.state_dict()

    replays = switch_graphs_on(monkeypatch)
    graphed = weights("graphed")
    assert len(replays) >= 6
    monkeypatch.delenv(cuda_graphs.SWITCH)
    torch.testing.assert_close(graphed, weights("plain"), atol=2e-3, rtol=0)


def test_a_graph_samples_what_plain_steps_do(shapes, tmp_path, monkeypatch):
    pipe = bibridge.train(shapes, tmp_path / "m", recipe="laptop", steps=100, set=TINY)
    replays = switch_graphs_on(monkeypatch)
    graphed = np.array(pipe.imagine(TRAIN_CAPTIONS, count=2, guidance=0.5, steps=12), dtype=int)
    assert len(replays) >= 5
    monkeypatch.delenv(cuda_graphs.SWITCH)
    assert (
        np.abs(np.array(pipe.imagine(TRAIN_CAPTIONS, count=2, guidance=0.5, steps=12)) - graphed).mean() < 0.5
    )


def test_a_loss_that_is_not_finite_stops_the_run_though_it_is_read_late(shapes, tmp_path):
    with pytest.raises(bibridge.BibridgeError, match="Training stopped"):
        bibridge.train(
            shapes, tmp_path / "m", recipe="laptop", steps=50, set=TINY | {"train.learning_rate": 1e30}
        )
    assert not (tmp_path / "m" / "config.json").exists()


def switch_graphs_on(monkeypatch):
    """Returns a list that grows by one at each replay."""
    monkeypatch.setenv(cuda_graphs.SWITCH, "1")
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    return replays

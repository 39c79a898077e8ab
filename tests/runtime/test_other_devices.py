"""Whole jobs on a simulated GPU give what they give on the CPU. tests/test_cuda.py has the real thing."""

import numpy as np
import pytest
import torch
from formats.recording import PATCHES
from simulated_gpu import DeviceFault, simulated
from toy_data import TINY, draw_shape

import bibridge
from bibridge.runtime.cuda_graphs import SWITCH, Graphed

pytestmark = pytest.mark.usefixtures("no_loss_plots")
JITTERED_PATCHES = PATCHES | {"train.jitter": 0.03}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(3), "two devices"),
        (lambda x: torch.ones(3)[x.long()], "two devices"),
        (lambda x: x.numpy(), "numpy"),
        (lambda x: x.double(), "float64"),
        (lambda x: torch.ones(3, dtype=torch.float64).to(x.device), "float64"),
    ],
)
def test_the_simulation_refuses_what_a_real_device_does(fault, message):
    with simulated("mps"), pytest.raises(DeviceFault, match=message):
        fault(torch.ones(3, device="mps"))


@pytest.mark.parametrize(
    "fault", [lambda x: x * float(x.sum()), lambda x: x[x > 0], lambda x: x + torch.ones(3).to(x)]
)
def test_the_simulation_refuses_the_host_inside_a_graph(fault):
    with simulated("cuda") as gpu:
        graphed = Graphed(fault, gpu.device, warm_up=1)
        graphed(torch.ones(3))
        with pytest.raises(DeviceFault, match="inside a graph"):
            graphed(torch.ones(3))


def everything(pipe):
    disc = draw_shape("large red disc")
    pictures = [
        *pipe.imagine("red disc", count=2, steps=3, guidance=0.5),
        *pipe.vary(disc, count=1, steps=3),
        *pipe.edit(disc, to="small blue disc", frames=2, steps=3).images,
    ]
    return np.array(pictures, dtype=float), pipe.caption(disc, steps=3)


@pytest.mark.parametrize(("kind", "settings"), [("mps", JITTERED_PATCHES), ("mps", TINY), ("cuda", TINY)])
def test_captioned_images_train_resume_and_sample(shapes, tmp_path, kind, settings):
    def train(steps):
        return bibridge.train(shapes, tmp_path / "m", steps=steps, recipe="laptop", set=settings)

    with simulated(kind):
        train(1)
        pipe = train(2)
        assert pipe._model.device.type == kind
        pictures, caption = everything(pipe)
    expected = everything(bibridge.Pipeline.from_pretrained(tmp_path / "m", device="cpu"))
    assert np.abs(pictures - expected[0]).max() <= 1 and caption == expected[1]


def test_the_starter_samples_and_is_fine_tuned(shapes, tmp_path):
    with simulated("mps"):
        settings = {"train.batch_size": 4, "compact.replay": 0}
        pipe = bibridge.train(shapes, tmp_path / "m", from_model="emoji", steps=1, set=settings)
        pictures, caption = everything(pipe)
    expected = everything(bibridge.Pipeline.from_pretrained(tmp_path / "m", device="cpu"))
    assert np.abs(pictures - expected[0]).max() <= 1 and caption == expected[1]


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_tables_learn_what_they_learn_on_the_cpu(tmp_path, kind):
    source = np.random.default_rng(0).normal(size=(100, 2))

    def translated(name):
        settings = {"network.width": 16, "train.batch_size": 16, "train.warmup_steps": 0}
        pipe = bibridge.train(source=source, target=5 * source, out=tmp_path / name, steps=3, set=settings)
        fast = bibridge.distill(
            source=source, target=5 * source, model=pipe, out=tmp_path / f"{name}-2", steps=1
        )
        return [each.translate(source, count=2, steps=3) for each in (pipe, fast)]

    with simulated(kind):
        found = translated(kind)
    np.testing.assert_allclose(found, translated("cpu"), atol=1e-3)


def test_graphs_learn_and_sample_what_plain_steps_do(shapes, tmp_path, monkeypatch):
    settings = JITTERED_PATCHES | {"train.micro_batch": 20}

    def results(name):
        pipe = bibridge.train(shapes, tmp_path / name, recipe="laptop", steps=5, set=settings)
        weights = {name: weight.cpu() for name, weight in pipe._model.predictor.state_dict().items()}
        return weights, np.array(pipe.imagine("red disc", count=2, guidance=0.5, steps=8), dtype=float)

    monkeypatch.setenv(SWITCH, "1")
    with simulated("cuda") as gpu:
        weights, pictures = results("graphed")
    plain = results("plain")
    assert gpu.replays >= 3 + 6
    torch.testing.assert_close(weights, plain[0], atol=2e-3, rtol=0)
    assert np.abs(pictures - plain[1]).mean() < 0.5

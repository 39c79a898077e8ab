from functools import partial
from types import SimpleNamespace

import pytest
import torch
from formats.recording import PATCHES
from torch import nn
from toy_data import TINY

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.training import compiling

CPU, COMPILE = torch.device("cpu"), torch.compile


@pytest.fixture(autouse=True)
def a_compiler(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    compiling._compiler_works.cache_clear()
    yield
    compiling._compiler_works.cache_clear()


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("paper-l", {}, True),
        ("paper-l", {"train.steps": 50}, False),
        ("paper-l", {"train.compile": False}, False),
        ("paper-l", {"train.fsdp": True}, False),
        ("laptop", PATCHES | {"train.minutes": 60}, False),
        ("laptop", PATCHES | {"train.minutes": 60, "network.width": 384}, True),
        ("laptop", {"train.compile": True}, True),
        ("tables", {"network.width": 512}, False),
    ],
)
def test_only_long_runs_of_wide_networks_compile_unasked(name, settings, expected):
    assert compiling.compiles(load_recipe(name, settings), CPU) is expected


def test_a_machine_without_a_compiler_trains_without_one(monkeypatch):
    def no_compiler(*_):
        raise OSError("no C++ compiler")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: no_compiler)
    assert not compiling.compiles(load_recipe("paper-l"), CPU)


def test_a_run_that_never_asked_for_the_compiler_outlives_its_failure(shapes, tmp_path, monkeypatch, capsys):
    def broken(*_):
        raise OSError("the compiler is broken")

    monkeypatch.setattr(torch, "compile", partial(COMPILE, backend=broken))
    monkeypatch.setattr("bibridge.training.replicas.compiles", lambda *_: True)
    pipe = bibridge.train(shapes, tmp_path / "m", steps=2, set=TINY, device="cpu")
    assert pipe._model.history["steps"] == 2
    assert capsys.readouterr().err.count("torch.compile failed") == 1


def test_a_sweep_in_one_process_compiles_every_run_once_whatever_its_depth(monkeypatch):
    graphs = []
    monkeypatch.setattr(
        torch, "compile", partial(COMPILE, backend=lambda graph, _: graphs.append(1) or graph)
    )
    for width in range(2, 12):
        network = nn.ModuleDict({"blocks": nn.Sequential(nn.Linear(width, width), nn.Linear(width, width))})
        x = torch.ones(3, width, requires_grad=True)
        expected = network.blocks(x)
        compiling.compile_blocks(SimpleNamespace(networks=[network]))
        assert torch.equal(network.blocks(x), expected)
    assert len(graphs) == 10


def test_a_network_without_blocks_is_left_as_it_is():
    compiling.compile_blocks(
        SimpleNamespace(networks=[nn.Linear(2, 2), nn.ModuleDict({"blocks": nn.ModuleList()})])
    )

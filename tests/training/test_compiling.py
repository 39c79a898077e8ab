import pytest
import torch

from bibridge.presets import load_recipe
from bibridge.training import compiling

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def a_compiler(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    compiling._compiler_works.cache_clear()
    yield
    compiling._compiler_works.cache_clear()


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("gpu-pretrained", {}, True),
        ("gpu-pretrained", {"train.steps": 50}, False),
        ("gpu-pretrained", {"train.compile": False}, False),
        ("gpu-pretrained", {"train.fsdp": True}, False),
        ("laptop", {"train.minutes": 60}, False),
        ("laptop", {"train.minutes": 60, "network.width": 384}, True),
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
    assert not compiling.compiles(load_recipe("gpu-pretrained"), CPU)

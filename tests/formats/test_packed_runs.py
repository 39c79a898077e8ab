"""Half-done runs of `compact`, of a model fine-tuned from it, and of `Pairs` open and resume as they did."""

import json

import pytest
from formats import packed, recording

pytestmark = pytest.mark.parametrize("name", packed.RUNS)
VERSION = recording.HERE / "v2"


def recorded(name):
    return json.loads((VERSION / "packed.json").read_text())[name]


def test_the_model_gives_what_it_gave(name, tmp_path):
    folder = packed.unpacked(VERSION, name, tmp_path)
    assert packed.outputs(name, folder) == pytest.approx(recorded(name)["outputs"], abs=0.01)


def test_the_run_ends_as_it_did(name, tmp_path, capsys):
    folder = packed.unpacked(VERSION, name, tmp_path)
    start = packed.unpacked(VERSION, "compact", tmp_path / "start")
    with recording.without_plots():
        packed.train(VERSION, name, folder, from_model=start)
    assert f"Resuming from step {recording.STOPPED_AT}:" in capsys.readouterr().err
    recording.assert_as_recorded(recording.losses(folder), recorded(name)["losses"], rel=1e-3)

"""A fixed seed must go on giving the losses, and a stored model the scores, that the first release gave.

The record is never rewritten. A difference means that the maths, the noise or the order of the data changed.
"""

import json

import pytest
from formats import recording
from formats.recording import assert_as_recorded

VERSION = recording.HERE / "v1"
RECORDED = json.loads((VERSION / "recorded.json").read_text())


@pytest.fixture(autouse=True)
def without_plots():
    with recording.without_plots():
        yield


@pytest.mark.parametrize("name", RECORDED["losses"])
def test_training_gives_the_recorded_losses(name, tmp_path):
    assert_as_recorded(recording.training(VERSION, name, tmp_path), RECORDED["losses"][name])


@pytest.mark.filterwarnings("ignore:NOT HELD OUT")
@pytest.mark.parametrize("name", RECORDED["reports"])
def test_a_stored_model_gets_the_recorded_report(name, tmp_path):
    assert_as_recorded(recording.evaluation(VERSION, name, tmp_path), RECORDED["reports"][name], abs=1e-4)

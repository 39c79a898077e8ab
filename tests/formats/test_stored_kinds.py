"""Every kind of model that a release could store must go on giving what it gave, and its run must resume."""

import json
import shutil

import pytest
from formats import kinds, recording

pytestmark = pytest.mark.parametrize(
    "stored",
    [folder for kind in kinds.KINDS for folder in sorted(recording.HERE.glob(f"v[0-9]*/{kind}"))],
    ids=lambda folder: f"{folder.parent.name}-{folder.name}",
)


def test_a_model_gives_what_it_gave(stored):
    expected = json.loads(stored.with_suffix(".json").read_text())
    assert kinds.outputs(stored.name, stored) == pytest.approx(expected, abs=0.01)


def test_a_run_resumes(stored, tmp_path, capsys):
    run = shutil.copytree(stored, tmp_path / "m")
    with recording.without_plots():
        kinds.train(stored.parent, stored.name, run, kinds.STEPS + 1)
    assert f"Resuming from step {kinds.STEPS}:" in capsys.readouterr().err

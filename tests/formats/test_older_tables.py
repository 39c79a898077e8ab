"""Half-done runs of version 2 whose tables a new run would read otherwise."""

import pytest
from formats import packed, recording

import bibridge


@pytest.mark.usefixtures("no_loss_plots")
@pytest.mark.parametrize(
    ("name", "columns", "total"),
    # The last is the sum of the sizes of the weights, where that release ends.
    [("label", ["y"], 223.39979), ("shuffled", ["patient", "visit", "y"], 238.59724)],
)
def test_a_run_keeps_its_columns_and_its_pairing(name, columns, total, tmp_path):
    packed.unpacked(recording.HERE / "v2", "tables-read-otherwise", tmp_path)
    given = {"source": tmp_path / f"{name}-a.csv", "target": tmp_path / f"{name}-b.csv", "steps": 6}
    bibridge.train(**given, out=tmp_path / name, callbacks=lambda step: step.step == 4 and step.stop())
    pipe = bibridge.train(**given, out=tmp_path / name)
    weights = pipe._model.predictor.state_dict().values()
    assert pipe.columns() == columns
    assert sum(float(weight.abs().sum()) for weight in weights) == pytest.approx(total, abs=1e-3)

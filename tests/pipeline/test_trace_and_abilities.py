import pytest
from toy_data import TINY, draw_shape, nearest_shape

import bibridge
from bibridge.tasks.captions.abilities import missing_abilities


def test_a_trace_runs_from_its_source_to_the_other_side(shapes_pipeline):
    forward = shapes_pipeline.trace("large red disc", steps=10)
    reverse = shapes_pipeline.trace(draw_shape("large red disc"), steps=10)
    assert [state.time for state in forward] == pytest.approx([step / 10 for step in range(11)])
    assert (reverse[0].time, reverse[-1].time) == (1, 0)
    assert forward[0].text == reverse[-1].text == "large red disc"
    assert nearest_shape(forward[-1].image) == nearest_shape(reverse[0].image) == "large red disc"


@pytest.mark.parametrize(
    ("settings", "missing"),
    [
        ({}, set()),
        ({"network.directions": "forward"}, {"caption", "vary image", "vary text", "trace image"}),
        ({"train.condition_dropout": 0}, {"vary image", "vary text"}),
        ({"transport.kind": "noise-to-data"}, {"edit"}),
    ],
)
def test_missing_abilities_are_known_in_advance(shapes, tmp_path, settings, missing):
    pipe = bibridge.train(shapes, tmp_path / "m", steps=1, set=TINY | settings)
    assert set(missing_abilities(pipe._model)) == missing

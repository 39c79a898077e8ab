import pytest
import torch
from toy_data import nearest_shape

from bibridge.core.direction import Direction
from bibridge.networks.base import NetworkInput
from bibridge.networks.sketcher import Sketcher, sketch_losses


@pytest.mark.parametrize(("side", "small"), [(16, 16), (45, 23), (64, 32), (70, 24)])
def test_a_sketch_is_held_to_the_mean_of_each_block(side, small):
    sketch = Sketcher((3, side, side), 8, 8)(torch.ones(2, 8))
    assert sketch.shape == (2, 3, small, small)
    assert sketch_losses(sketch + 1, torch.full((2, 3, side, side), 3.0)).tolist() == [4, 4]


def test_a_trained_sketch_shows_its_prompt_whatever_the_state(shapes_pipeline):
    model = shapes_pipeline._model
    prompts = model.x0.encode(["large red disc", "small green square"])
    network = model.predictor.network(Direction.FORWARD)
    first, second = (
        network(NetworkInput(torch.randn_like(prompts), torch.zeros(1), Direction.FORWARD, prompts)).sketch
        for _ in range(2)
    )
    assert torch.equal(first, second)
    assert [*map(nearest_shape, model.x1.decode(first))] == ["large red disc", "small green square"]

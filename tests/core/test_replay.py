import pytest
import torch

from bibridge.core.direction import Direction
from bibridge.core.noise import SeededNoise
from bibridge.core.predictor import guided
from bibridge.core.replay import backsolve, replay, slerp
from bibridge.core.schedules import Cosine, Periodic, Uniform
from bibridge.core.steppers import stepper_for
from bibridge.core.transport import BrownianBridge

SOURCE, TARGET = torch.randn(2, 1, 32, generator=torch.Generator().manual_seed(0))


def chaotic(state, t, direction, condition):
    """Any rounding that differed between the backsolve and the replay would grow."""
    return 3 * torch.sin(9 * state.flip(1) + (0 if condition is None else condition))


@pytest.mark.parametrize("schedule", [Uniform(), Periodic(), Cosine()])
@pytest.mark.parametrize("guidance", [0, 1.5])
@pytest.mark.parametrize(
    ("sampler", "steps"),
    [*(("euler", steps) for steps in (2, 3, 17, 100, 400, 1000)), ("bridge", 50), ("multistep", 20)],
)
def test_an_unedited_replay_gives_back_the_target(schedule, guidance, sampler, steps):
    bridge, predictor = BrownianBridge(schedule), guided(chaotic, guidance)
    grid, stepper = bridge.uniform_grid(Direction.FORWARD, steps), stepper_for(bridge, sampler)
    residuals = backsolve(predictor, bridge, SOURCE, TARGET, grid, stepper, SeededNoise(0, torch.arange(1)))
    assert (replay(predictor, SOURCE, grid, stepper, residuals) - TARGET).abs().max() < 1e-5


@pytest.mark.parametrize("schedule", [Uniform(), Periodic(), Cosine()])
def test_the_last_step_has_no_variance_left_for_any_step_count(schedule):
    """Eq. 44 as printed can round below zero there, and give NaN."""
    bridge = BrownianBridge(schedule)
    for steps in range(2, 1001):
        left = bridge.spent_and_left(bridge.uniform_grid(Direction.FORWARD, steps), Direction.FORWARD)[1]
        assert left[-1] == 0
        assert (left.diff() < 0).all()


def test_slerp_keeps_to_the_sphere_and_fades_from_zero():
    a = torch.tensor([[2.0, 0.0], [2.0, 0.0], [0.0, 0.0], [0.0, 0.0]])
    b = torch.tensor([[0.0, 2.0], [2.0, 0.0], [0.0, 2.0], [0.0, 0.0]])
    expected = torch.tensor([[3**0.5, 1.0], [2.0, 0.0], [0.0, 2 / 3], [0.0, 0.0]])
    torch.testing.assert_close(slerp(a, b, 1 / 3), expected)
    assert torch.equal(slerp(a, b, 0.0), a)

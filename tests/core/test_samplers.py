import pytest
import torch
from mixture import Mixture

from bibridge.config.recipe import SamplingSettings
from bibridge.core.baselines import Diffusion, Flow, NoiseToData, Regression
from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate, trace
from bibridge.core.noise import SeededNoise
from bibridge.core.predictor import guided
from bibridge.core.round_trip import round_trip
from bibridge.core.schedules import Cosine, Periodic
from bibridge.core.steppers import stepper_for
from bibridge.core.times import noise_level_grid
from bibridge.core.transport import BrownianBridge

ROWS = 10_000
MIXTURE = Mixture.standard()
BRIDGE = BrownianBridge(Periodic())
both_ways = pytest.mark.parametrize("direction", Direction)


def noise(seed=0):
    return SeededNoise(seed, torch.arange(ROWS))


def sample(transport, direction, sampler, grid):
    sources, stream = MIXTURE.source.expand(ROWS, -1), noise()
    start = transport.start(sources, stream)
    return integrate(
        MIXTURE.predictor(transport), start, grid, stepper_for(transport, sampler), stream, sources
    )


@both_ways
def test_euler_recovers_the_mixture(direction):
    weights, spread = MIXTURE.errors(sample(BRIDGE, direction, "euler", BRIDGE.uniform_grid(direction, 150)))
    assert weights < 0.02
    assert spread < 0.02


@both_ways
@pytest.mark.parametrize(
    "transport", [BRIDGE, BrownianBridge(Cosine()), BrownianBridge(Periodic(3.0)), NoiseToData(Periodic())]
)
def test_multistep_recovers_the_mixture_in_twenty_evaluations(transport, direction):
    weights, spread = MIXTURE.errors(
        sample(transport, direction, "multistep", noise_level_grid(transport, direction, 20, 8, 0.01))
    )
    assert weights < 0.02
    assert spread < 0.025


def test_the_default_grid_recovers_the_mixture():
    defaults = SamplingSettings()
    grid = noise_level_grid(
        BRIDGE, Direction.FORWARD, defaults.steps, defaults.largest_noise, defaults.smallest_noise
    )
    weights, spread = MIXTURE.errors(sample(BRIDGE, Direction.FORWARD, "multistep", grid))
    assert weights < 0.02
    assert spread < 0.02


@both_ways
@pytest.mark.parametrize("fresh", [0.3, 1.0])
def test_multistep_with_fresh_noise_converges_to_the_mixture(direction, fresh):
    sources, grid = MIXTURE.source.expand(ROWS, -1), noise_level_grid(BRIDGE, direction, 50, 20, 0.01)
    stepper = stepper_for(BRIDGE, "multistep", fresh)
    samples = integrate(MIXTURE.predictor(BRIDGE), sources, grid, stepper, noise(), sources)
    assert max(MIXTURE.errors(samples)) < 0.025
    assert (samples - sample(BRIDGE, direction, "multistep", grid)).abs().mean() > 0.1


def test_multistep_with_fresh_noise_takes_long_steps_as_the_bridge_itself_does():
    sources, grid = MIXTURE.source.expand(ROWS, -1), noise_level_grid(BRIDGE, Direction.FORWARD, 4, 40, 0.3)
    ours, exact = (
        integrate(MIXTURE.predictor(BRIDGE), sources, grid, stepper, noise(), sources)
        for stepper in (stepper_for(BRIDGE, "multistep", 1.0), stepper_for(BRIDGE, "bridge"))
    )
    torch.testing.assert_close(ours.std(0), exact.std(0), rtol=0.02, atol=0)


def test_the_bridge_sampler_loses_spread_until_it_has_many_steps():
    few, many = (
        MIXTURE.errors(
            sample(BRIDGE, Direction.FORWARD, "bridge", BRIDGE.uniform_grid(Direction.FORWARD, steps))
        )[1]
        for steps in (20, 150)
    )
    assert few > 0.1
    assert many < 0.04


@both_ways
@pytest.mark.parametrize(("transport", "sampler"), [(BRIDGE, "probability-flow"), (Diffusion(), "euler")])
def test_the_other_samplers_find_the_modes(transport, sampler, direction):
    weights, spread = MIXTURE.errors(
        sample(transport, direction, sampler, transport.uniform_grid(direction, 150))
    )
    assert weights < 0.06
    assert spread < 0.2


@both_ways
def test_the_state_only_drift_has_the_marginals_of_the_bridge(direction):
    """Corollaries 13 and 14."""
    sources, targets, grid = (
        noise(1).normal(torch.empty(ROWS, 16)),
        MIXTURE.draw(ROWS),
        BRIDGE.uniform_grid(direction, 160),
    )
    states = list(trace(MIXTURE.predictor(BRIDGE), sources, grid, stepper_for(BRIDGE, "euler"), noise()))
    for index in (40, 80, 120):
        true = BRIDGE.draw(sources, targets, grid[index], direction, noise(2).normal(sources))
        assert (states[index].mean(0) - true.mean(0)).abs().max() < 0.05
        assert (states[index].T.cov() - true.T.cov()).abs().max() < 0.08
    weights, spread = MIXTURE.errors(states[-1])
    assert weights < 0.025
    assert spread < 0.02


@pytest.mark.parametrize("steps", [1, 2, 3, 7])
@pytest.mark.parametrize("sampler", ["bridge", "multistep"])
@both_ways
def test_few_steps_land_exactly_on_a_known_target(direction, sampler, steps):
    source, target, calls = torch.ones(2, 3), torch.tensor([[1.0, -2.0, 3.0]] * 2), []
    grid = noise_level_grid(BRIDGE, direction, steps, 60, 0.05)
    stepper = stepper_for(BRIDGE, sampler)
    end = integrate(
        lambda *_: calls.append(1) or target, source, grid, stepper, SeededNoise(0, torch.arange(2)), source
    )
    torch.testing.assert_close(end, target)
    assert len(calls) == steps


def test_regression_is_one_pass_whatever_the_steps():
    grid, source = Regression().uniform_grid(Direction.REVERSE, 50), torch.ones(2, 3)
    end = integrate(
        lambda state, *_: 2 * state, source, grid, stepper_for(Regression(), "euler"), noise(), source
    )
    assert len(grid) == 2
    assert end.tolist() == [[2.0] * 3] * 2


def test_guidance_extrapolates_and_leaves_the_null_condition_alone():
    predictor = guided(
        lambda state, t, direction, condition: state + (0 if condition is None else condition), 0.5
    )
    assert predictor(1.0, None, None, 2.0) == 4.0
    assert predictor(1.0, None, None, None) == 1.0


@pytest.mark.parametrize("transport", [BRIDGE, NoiseToData(Periodic())])
def test_round_trips_keep_the_distribution_and_drift_further_with_strength(transport):
    sources, exact = MIXTURE.draw(ROWS), MIXTURE.predictor(transport)

    def predictor(state, t, direction, condition):
        if direction is Direction.FORWARD:
            return exact(state, t, direction, condition)
        a, b, c = map(float, transport.given_source(t, direction))
        return (state - a * condition) * b / max(b**2 + c**2, 1e-30)

    distances = []
    for strength in (0, 0.3, 0.5, 0.9):
        varied = round_trip(predictor, transport, sources, Direction.REVERSE, strength, 100, "euler", noise())
        distances.append(float((varied - sources).square().mean()))
        assert max(MIXTURE.errors(varied)) < 0.04
    assert distances[0] == 0
    assert distances == sorted(set(distances))


def test_a_flow_returns_along_its_own_line():
    source, velocity = torch.ones(2, 3), torch.tensor([1.0, 2.0, 3.0])

    def predictor(state, t, direction, condition):
        return state + float(Flow().raw_output(t, direction).output) * velocity

    torch.testing.assert_close(
        round_trip(predictor, Flow(), source, Direction.REVERSE, 0.6, 10, "euler", noise()), source
    )

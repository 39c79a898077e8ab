import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import bibridge
from bibridge.core.baselines import NoiseToData
from bibridge.core.direction import Direction
from bibridge.core.information import gaussian_information
from bibridge.core.noise import SeededNoise
from bibridge.core.schedules import Cosine, Periodic, Uniform
from bibridge.core.times import logit_normal_times, noise_level_times, uniform_times
from bibridge.core.transport import BrownianBridge

volatilities, floors = st.floats(0.1, 5), st.floats(0.01, 0.5)
schedules = st.one_of(
    st.builds(Uniform, volatilities),
    st.builds(Periodic, volatilities, st.sampled_from([0.5, 1.0, 2.0]), floors),
    st.builds(Cosine, volatilities, floors),
)
QUANTILES = (torch.arange(2000, dtype=torch.float64) + 0.5) / 2000


def time(value):
    return torch.tensor(value, dtype=torch.float64)


@given(schedules, st.floats(0, 1), st.floats(0, 1))
def test_variance_is_the_integral_of_sigma_squared(schedule, a, b):
    integral = quad(lambda t: float(schedule.sigma(time(t))) ** 2, a, b)[0]
    assert float(schedule.variance(a, b)) == pytest.approx(abs(integral), abs=1e-9)


def test_the_variance_left_at_the_papers_margin_is_accurate():
    integral = quad(lambda t: float(Periodic().sigma(time(t))) ** 2, 1 - 9.9e-4, 1)[0]
    assert float(Periodic().variance(1 - 9.9e-4, 1.0)) == pytest.approx(integral, rel=1e-8)
    assert float(Periodic().variance(0.0, 1.0)) == pytest.approx(0.3884, abs=1e-4)


@given(schedules, st.floats(0, 1))
def test_both_directions_draw_the_same_state(schedule, t):
    x0, x1, z = torch.randn(3, 2, 5, generator=torch.Generator().manual_seed(0))
    forward = BrownianBridge(schedule).draw(x0, x1, time(t), Direction.FORWARD, z)
    torch.testing.assert_close(forward, BrownianBridge(schedule).draw(x1, x0, time(t), Direction.REVERSE, z))


@given(schedules, st.sampled_from(Direction), st.sampled_from([BrownianBridge, NoiseToData]))
def test_noise_level_times_have_the_asked_for_law(schedule, direction, kind):
    transport = kind(schedule)
    t = noise_level_times(QUANTILES, 1.0, 1.2, transport, direction)
    levels = transport.given_source(t, direction).noise_level.log()
    torch.testing.assert_close(levels, 1.0 + 1.2 * torch.special.ndtri(QUANTILES), atol=1e-3, rtol=0)


def test_uniform_and_logit_normal_times():
    uniform, logits = uniform_times(QUANTILES, 0.1), logit_normal_times(QUANTILES, 0.4, 0.7, 1e-3).logit()
    assert (float(uniform.min()), float(uniform.max())) == pytest.approx((0.1, 0.9), abs=1e-3)
    assert (float(logits.mean()), float(logits.std())) == pytest.approx((0.4, 0.7), abs=1e-3)


@given(schedules, st.floats(0.01, 0.99), st.floats(0, 0.999))
def test_a_positively_coupled_bridge_knows_more_than_noise_does(schedule, correlation, t):
    """Corollary 16."""
    bridge = BrownianBridge(schedule)
    assert gaussian_information(bridge, time(t), correlation) > gaussian_information(bridge, time(t), 0.0)


def test_mutual_information_matches_simulation():
    bridge, noise, like = (
        BrownianBridge(Periodic()),
        SeededNoise(0, torch.arange(200_000)),
        torch.empty(200_000, 1),
    )
    image = noise.normal(like)
    text = 0.6 * image + 0.8 * noise.normal(like)
    for t in (time(0.0), time(0.45)):
        state = bridge.draw(text, image, t, Direction.FORWARD, noise.normal(like))
        correlation = float(torch.corrcoef(torch.cat([state, image], dim=1).T)[0, 1])
        assert float(gaussian_information(bridge, t, 0.6)) == pytest.approx(
            -math.log(1 - correlation**2) / 2, abs=0.005
        )


def test_the_public_curve_starts_at_the_endpoints_own_information():
    """Eq. 27."""
    assert bibridge.mutual_information([0, 0], 0.6) == pytest.approx(-math.log(1 - 0.36) / 2)
    with pytest.raises(bibridge.BibridgeError, match="between 0 and 1"):
        bibridge.mutual_information(1.5, 0.6)

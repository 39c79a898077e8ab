"""`bibridge.core`, through its public names alone."""

import subprocess
import sys

import pytest
import torch
from torch import nn

from bibridge import BibridgeError
from bibridge.core import Bridge


def randn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def silent(state, t, source, mode):
    """By the preconditioning, exactly right for independent unit Gaussian endpoints."""
    return torch.zeros_like(state)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(12, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 1))

    def forward(self, state, t, source, mode):
        time = torch.cos(t[:, None] * torch.arange(6) * torch.pi)
        return self.mlp(torch.cat([state, source, time, nn.functional.one_hot(mode, 4)], dim=1))


@pytest.fixture(scope="module")
def learned():
    """Of unit Gaussians with a correlation of -0.8: either is N(-0.8 x, 0.6^2) given the other."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net, bridge, steps = Net(), Bridge(), 500
        optimiser = torch.optim.Adam(net.parameters())
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
            x0 = torch.randn(512, 1)
            optimiser.zero_grad()
            bridge.loss(net, x0, -0.8 * x0 + 0.6 * torch.randn_like(x0)).backward()
            optimiser.step()
    return net


def test_it_imports_only_torch():
    code = """
import sys, torch
before = {name.partition(".")[0] for name in sys.modules}
import bibridge.core
print({name.partition(".")[0] for name in sys.modules} - before - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{'bibridge'}"


@pytest.mark.parametrize("schedule", ["periodic", "uniform", "cosine"])
def test_a_silent_network_is_exact_for_independent_unit_gaussians(schedule):
    bridge, x0, x1 = Bridge(schedule=schedule), randn(4000, 2), randn(4000, 2, seed=1)
    assert bridge.loss(silent, x0, x1, seed=0) == pytest.approx(1, abs=0.05)
    made = bridge.sample(silent, x0, seed=0)
    assert (made.std(), (made * x0).mean()) == pytest.approx((1, 0), abs=0.05)


@pytest.mark.parametrize("reverse", [False, True])
def test_it_learns_a_conditional_both_ways(learned, reverse):
    made = Bridge().sample(learned, torch.ones(4000, 1), reverse=reverse, seed=0)
    assert (made.mean(), made.std()) == pytest.approx((-0.8, 0.6), abs=0.08)


def test_guidance_follows_the_source_harder(learned):
    plain, guided = (Bridge().sample(learned, torch.ones(2000, 1), guidance=g, seed=0).mean() for g in (0, 1))
    assert guided < plain - 0.1


def test_variations_go_further_with_strength_and_stay_in_the_data(learned):
    x1 = randn(3000, 1)
    trips = [Bridge().vary(learned, x1, strength=strength, seed=0) for strength in (0, 0.2, 0.35, 0.5)]
    distances = [float((trip - x1).square().mean()) for trip in trips]
    assert distances[0] == 0 and distances == sorted(set(distances))
    assert [float(trip.std()) for trip in trips] == pytest.approx([1] * 4, abs=0.15)


@pytest.mark.parametrize("shape", [(64,), (64, 3), (64, 2, 3, 3)])
def test_the_network_gets_what_the_contract_says(shape):
    x0, x1, calls = randn(*shape).double(), randn(*shape, seed=1).double(), []

    def spy(state, t, source, mode):
        calls.append((state, t, source, mode))
        return state

    assert Bridge().loss(spy, x0, x1, seed=0).shape == ()
    for (state, t, source, mode), given, direction in zip(calls, (x0, x1), (0, 1), strict=True):
        assert (state.shape, state.dtype, t.shape, mode.dtype) == (shape, x0.dtype, (64,), torch.int64)
        assert ((t >= 0) & (t <= 1)).all() and set(mode.tolist()) == {direction, direction + 2}
        assert torch.equal(source[mode < 2], given[mode < 2]) and not source[mode >= 2].any()
    assert Bridge().vary(silent, x1).shape == Bridge().sample(silent, x0, sampler="bridge").shape == shape


def test_a_seed_fixes_each_row_and_leaves_torch_alone():
    bridge, x0, before = Bridge(), randn(6, 2), torch.get_rng_state()
    torch.testing.assert_close(bridge.sample(silent, x0, seed=3)[:2], bridge.sample(silent, x0[:2], seed=3))
    assert torch.equal(before, torch.get_rng_state())
    assert bridge.loss(silent, x0, x0) != bridge.loss(silent, x0, x0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: Bridge().loss(lambda state, *_: state[:, :1], x, x), r"shape \(5, 1\) .* shape \(5, 2\)"),
        (lambda x: Bridge().sample(lambda state, *_: (state,), x), "returned a tuple"),
        (lambda x: Bridge().loss(silent, x, x[:, :1]), r"\(5, 2\) and x1 has \(5, 1\)"),
        (lambda x: Bridge().sample(silent, x.long()), "floating-point"),
        (lambda x: Bridge().sample(silent, x, sampler="eular"), "Did you mean 'euler'"),
        (lambda x: Bridge().vary(silent, x, strength=2), "between 0 and 1"),
        (lambda x: Bridge(condition_dropout=0).vary(silent, x), "state-only"),
        (lambda x: Bridge(schedule="linear"), "no schedule 'linear'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(BibridgeError, match=message):
        call(randn(5, 2))

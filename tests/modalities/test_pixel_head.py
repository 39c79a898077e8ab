import numpy as np
import pytest
import torch

from bibridge.core.observation import Observation
from bibridge.modalities.picture.pixel_head import PixelHead
from bibridge.modalities.picture.pixels import SquarePixelsCodec
from bibridge.model.heads import Reading


def reading(guess, noisy, log_variance, sigma):
    sigma = torch.full((len(guess),), sigma)
    return Reading(
        guess, log_variance, Observation(noisy, noisy, sigma[:, None, None, None] ** -2, sigma.log())
    )


@pytest.mark.parametrize(("channels", "cell"), [(1, 1), (3, 4), (5, 2)])
def test_equal_variances_give_the_gaussian_posterior_mean(channels, cell):
    head = PixelHead(channels, cell)
    head.usual.zero_()
    guess, noisy = torch.randn(2, 2, channels, 7, 9, generator=torch.Generator().manual_seed(0))
    expected = head.expected(reading(guess, noisy, torch.full_like(guess, 3.0).log(), sigma=2.0))
    torch.testing.assert_close(expected, guess + 3 / (3 + 4) * (noisy - guess))


def test_the_loss_is_least_at_the_mean_and_not_at_the_median():
    targets = torch.tensor([0.0, 0.0, 0.0, 4.0]).reshape(4, 1, 1, 1)
    guess = torch.ones(1, requires_grad=True)
    made = reading(guess.expand_as(targets), 0 * targets, 0 * targets, sigma=1e4)
    PixelHead(1, 1).losses_where(made, targets, None).sum().backward()
    assert guess.grad.abs() < 1e-4


@pytest.mark.parametrize("hue", [0, 2, 12, 40])
def test_colours_are_half_whitened_and_come_back_exactly(hue):
    random = np.random.default_rng(hue)
    squares = random.normal(128, 30, (200, 8, 8, 1)) + hue * random.normal(size=(200, 8, 8, 3))
    squares = squares.clip(0, 255).astype(np.uint8)
    codec = SquarePixelsCodec.from_state(SquarePixelsCodec.fit(squares).state())
    endpoints = codec.endpoint(torch.from_numpy(codec.store_squares(squares)))
    assert np.array_equal(codec.decode_squares(endpoints), squares)
    assert endpoints.var() == pytest.approx(1, rel=0.01)

    def least_to_most(colours):
        variances = np.linalg.eigvalsh(np.cov(colours.reshape(-1, 3).T)).clip(0)
        return (variances[0] / variances[2]) ** 0.5

    before = least_to_most(squares)
    assert least_to_most(endpoints.permute(0, 2, 3, 1).numpy()) == pytest.approx(
        min(before**0.5, 2 * before), abs=1e-3
    )

import pytest
import torch
import torch.nn.functional as F

from bibridge.catalogue.palette import colour_shares, recoloured

SHADES = torch.linspace(-0.6, 0.4, 11)[:, None] + torch.tensor([0.3, 0.0, -0.2])


def square_on_white(colour):
    picture = torch.ones(1, 3, 16, 16)
    picture[0, :, 4:12, 4:12] = colour[:, None, None]
    return picture


def test_pictures_with_the_wanted_shares_stay_as_they_are():
    pictures = torch.rand(20, 3, 16, 16, generator=torch.Generator().manual_seed(0)) * 2 - 1
    small = F.avg_pool2d(pictures, 2)
    result = recoloured(pictures, small, colour_shares(small, SHADES), SHADES)
    torch.testing.assert_close(result, pictures, atol=1e-4, rtol=0)


@pytest.mark.parametrize("wanted", [3, 7])
def test_a_shape_takes_the_wanted_shade_and_the_background_stays_white(wanted):
    picture, goal = square_on_white(SHADES[5]), square_on_white(SHADES[wanted])
    result = recoloured(picture, F.avg_pool2d(picture, 2), colour_shares(goal, SHADES), SHADES)
    assert (result - goal).abs().max() < 0.5 * (picture - goal).abs().max()
    assert result[..., :4, :].min() == 1


def test_a_lack_of_cream_does_not_tint_the_background():
    palette = torch.cat([SHADES, torch.tensor([[1.0, 0.9, 0.7]])])
    picture, wanted = square_on_white(SHADES[5]), colour_shares(square_on_white(palette[-1]), palette)
    assert recoloured(picture, picture, wanted, palette)[..., :4, :].min() == 1

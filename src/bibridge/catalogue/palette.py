"""How much a picture has of each of a few colours, wherever they lie.

A colour, such as a skin tone, is then one number for all shapes. In pixels it is another direction for each.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_PIXELS = 20_000
_ROUNDS = 8
_WHITE, _BACKGROUND = 0.8, 0.95
_REACH = 0.08
_PICTURES_PER_PASS = 16
_DRIFTS, _DRIFT_REACH, _FLOOR = 5, 0.22, 0.03


def fit_palette(pictures: Tensor, count: int) -> Tensor:
    """(count, 3), by k-means on (N, 3, H, W) in [-1, 1]. A white background would take most, so it is left out."""
    pixels = pictures.permute(0, 2, 3, 1).reshape(-1, 3)
    coloured = pixels[pixels.amin(1) < _WHITE]
    pixels = coloured if len(coloured) else pixels
    pixels = pixels[torch.randint(len(pixels), (_MOST_PIXELS,), generator=torch.Generator().manual_seed(0))]
    palette = pixels[:count].clone()
    for _ in range(_ROUNDS):
        nearest = torch.cdist(pixels, palette).argmin(1)
        palette = palette.index_add(0, nearest, pixels) / (1 + nearest.bincount(minlength=count))[:, None]
    return palette


def colour_shares(pictures: Tensor, palette: Tensor) -> Tensor:
    """(B, colours). The fourth root lets a small patch of a colour count."""
    shares = [
        _nearness(rows, palette, _REACH).mean(2) for rows in pictures.flatten(2).split(_PICTURES_PER_PASS)
    ]
    return torch.cat(shares) ** 0.25


def recoloured(pictures: Tensor, thumbnails: Tensor, wanted: Tensor, palette: Tensor) -> Tensor:
    """(B, 3, H, W) whose shares, as their `thumbnails` show them, have moved toward `wanted` (B, colours).

    Pixels drift from colours that there is too much of to near ones that are lacking. Right shares change nothing.
    """
    if len(pictures) > _PICTURES_PER_PASS:
        parts = (each.split(_PICTURES_PER_PASS) for each in (pictures, thumbnails, wanted))
        return torch.cat(
            [recoloured(some, small, own, palette) for some, small, own in zip(*parts, strict=True)]
        )
    colours = F.pad(palette, (0, 0, 0, 1), value=1.0)  # With white, which the palette lacks.
    with_ones = F.pad(colours, (0, 1), value=1.0).T
    small, pixels = thumbnails.flatten(2), pictures.flatten(2)

    def drifted(points: Tensor, weights: Tensor) -> Tensor:
        """By the difference of two local means of the colours: with the weights, and without."""
        sums = (weights @ _nearness(points, colours, _DRIFT_REACH)).unflatten(1, (2, 4))
        weighted, plain = (sums[:, :, :3] / sums[:, :, 3:]).unbind(1)
        coloured = ((_BACKGROUND - points.amin(1, True)) / (_BACKGROUND - _WHITE)).clamp(0, 1)
        return points + coloured * (weighted - plain)

    for _ in range(_DRIFTS):
        lack = ((wanted.clamp(min=0) + _FLOOR) / (colour_shares(small, palette) + _FLOOR)).square()
        weighted = F.pad(lack, (0, 1), value=1.0)[:, None] * with_ones
        weights = torch.cat([weighted, with_ones.expand_as(weighted)], dim=1)
        pixels = drifted(pixels, weights)
        small = pixels if small.shape == pixels.shape else drifted(small, weights)
    return pixels.view_as(pictures)


def _nearness(pixels: Tensor, palette: Tensor, reach: float) -> Tensor:
    """(B, colours, N): a Gaussian of the distance from each of the pixels (B, 3, N)."""
    # With 1 and |pixel|^2 beside each pixel, one product gives -|pixel - colour|^2.
    keys = torch.cat([2 * palette, -palette.square().sum(1, True), -torch.ones_like(palette[:, :1])], dim=1)
    pixels = torch.cat([pixels, torch.ones_like(pixels[:, :1]), pixels.square().sum(1, True)], dim=1)
    return (keys / (2 * reach**2) @ pixels).clamp_(min=-30).exp_()

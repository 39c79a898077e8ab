"""How much a picture has of each of a few colours, wherever they lie.

A colour, such as a skin tone, is then one number for all shapes. In pixels it is another direction for each.
"""

import torch
from torch import Tensor

_MOST_PIXELS = 20_000
_ROUNDS = 8
_WHITE = 0.8
_REACH = 0.08
_PICTURES_PER_PASS = 16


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
    # With 1 and |pixel|^2 beside each pixel, one product gives -|pixel - colour|^2.
    keys = torch.cat([2 * palette, -palette.square().sum(1, True), -torch.ones_like(palette[:, :1])], dim=1)
    pixels = pictures.flatten(2)
    pixels = torch.cat([pixels, torch.ones_like(pixels[:, :1]), pixels.square().sum(1, True)], dim=1)
    shares = [
        (keys / (2 * _REACH**2) @ rows).clamp_(min=-30).exp_().mean(2)
        for rows in pixels.split(_PICTURES_PER_PASS)
    ]
    return torch.cat(shares) ** 0.25

"""Grids as sequences of patches. Networks and the text codec must agree on this order (appendix F)."""

from einops import rearrange
from torch import Tensor


def patchify(grid: Tensor, patch: int) -> Tensor:
    """(B, C, H, W) -> (B, patches in raster order, patch * patch * C), the channel varying fastest."""
    return rearrange(grid, "b c (h p) (w q) -> b (h w) (p q c)", p=patch, q=patch)


def unpatchify(patches: Tensor, patch: int, height: int) -> Tensor:
    """The inverse of `patchify`, for a grid of the given height."""
    return rearrange(patches, "b (h w) (p q c) -> b c (h p) (w q)", h=height // patch, p=patch, q=patch)

"""Pictures as people bring them: a little off centre, a little larger or smaller, and not quite clean."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise

_PIXEL_NOISE = 0.05


def jittered(pixels: Tensor, amount: float, noise: SeededNoise) -> Tensor:
    """(B, 3, size, size), zoomed and shifted. `amount` is the zoom's deviation, and twice the shift's."""
    size = pixels.shape[-1]
    zoom, across, down = (amount * noise.normal(pixels.new_empty(len(pixels), 3))).unbind(1)
    line = (2 * torch.arange(size, device=pixels.device) + 1) / size - 1
    x, y = ((1 + zoom[:, None]) * line + shift[:, None] for shift in (across, down))
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1)  # (B, H, W, 2)
    # The same as border padding, which Apple GPUs lack before torch 2.13.
    moved = F.grid_sample(pixels, grid.clamp(1 / size - 1, 1 - 1 / size), align_corners=False)
    return moved + _PIXEL_NOISE * per_row(noise.uniform(), pixels) * noise.normal(pixels)

"""Pictures as people bring them: a little off centre, a little larger or smaller, and not quite clean."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise
from bibridge.modalities.image.codec import ImageCodec
from bibridge.runtime.devices import full_precision

_PIXEL_NOISE = 0.05


@torch.no_grad()
def jittered(codec: ImageCodec, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
    """Half of the rows (B, ...), zoomed and shifted. `amount` is the zoom's deviation, and twice the shift's."""
    with full_precision(endpoints.device):
        pixels = codec.expand(endpoints)
        zoom, across, down = (amount * noise.normal(endpoints.new_empty(len(endpoints), 3))).unbind(1)
        line = (2 * torch.arange(codec.size, device=pixels.device) + 1) / codec.size - 1
        x, y = ((1 + zoom[:, None]) * line + shift[:, None] for shift in (across, down))
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1)  # (B, H, W, 2)
        moved = F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
        moved += _PIXEL_NOISE * per_row(noise.uniform(), pixels) * noise.normal(pixels)
        chosen = per_row(noise.uniform() < 0.5, endpoints)
        return torch.lerp(endpoints, codec.endpoint(codec.compress(moved)), chosen)

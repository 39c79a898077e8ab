"""A small convolutional autoencoder, fitted to the user's pictures. Its latent is a coarse grid."""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.modalities.picture.square import ImageCodec, as_pixels
from bibridge.model.codec import CodecState
from bibridge.model.covariance import Covariance
from bibridge.model.heads import FilteredHead, Head
from bibridge.networks.convolutions import Convolution, unfold
from bibridge.networks.muon import Muon
from bibridge.runtime.console import track
from bibridge.runtime.devices import seeded

_BATCH, _WARMUP_STEPS, _COOLDOWN = 16, 30, 0.7
_RATE, _MUON_RATE = 3e-3, 0.015
# The decoder learns through this much noise, and so forgives a bridge that lands a little off.
_LATENT_NOISE = 0.25


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(width, width), Convolution(width, width, zero=True)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(F.silu(x))))


class AutoencoderCodec(ImageCodec):
    """`size` is an even multiple of `grid`."""

    kind = "autoencoder"
    mean: Tensor
    std: Tensor

    def __init__(self, size: int, grid: int, channels: int, covariance: Covariance | None = None) -> None:
        super().__init__()
        self.size, self.shape, self.covariance = size, (channels, grid, grid), covariance
        self._half_patch = size // grid // 2
        self.patches = nn.Conv2d(3, 48, 4 * self._half_patch, 2 * self._half_patch, self._half_patch)
        self.down = nn.Sequential(_Residual(48), nn.Linear(48, channels))
        self.coarse = nn.Sequential(Convolution(channels, 64), _Residual(64), nn.Linear(64, 4 * 32))
        self.fine = nn.Sequential(_Residual(32), Convolution(32, 3 * self._half_patch**2))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    @classmethod
    def fit(cls, squares: np.ndarray, grid: int, channels: int, steps: int, device: torch.device) -> Self:
        """Fit to (N, size, size, 3) uint8 images and their mirror images."""
        with seeded(0):
            codec = cls(squares.shape[1], grid, channels).to(device)
        pixels = as_pixels(torch.from_numpy(squares))
        with torch.enable_grad():
            codec._learn(pixels, steps)
        codec.requires_grad_(False)
        codes = torch.cat([codec._codes(rows.to(device)) for rows in pixels.split(codec._rows_per_pass)])
        codec.mean, codec.std = _moments(codes)
        codec.covariance = Covariance.fit(((codes - codec.mean) / codec.std).permute(0, 3, 1, 2).cpu())
        return codec.to(device)

    def _learn(self, pixels: Tensor, steps: int) -> None:
        hidden = {
            name for name, _ in self.named_parameters() if name.endswith(("first.weight", "second.weight"))
        }
        weights, random = dict(self.named_parameters()), torch.Generator().manual_seed(0)
        adam = torch.optim.AdamW(
            [weights[name] for name in weights if name not in hidden], betas=(0.9, 0.95), weight_decay=0
        )
        muon = Muon([weights[name] for name in weights if name in hidden], 0.0, 0.0)
        for step in track(range(steps), "Fitting the autoencoder"):
            batch = pixels[torch.randint(len(pixels), (_BATCH,), generator=random)].to(self.device)
            batch = batch.flip(3) if step % 2 else batch
            codes = self._codes(batch)
            mean, std = _moments(codes)
            noise = _LATENT_NOISE * torch.randn(codes.shape, generator=random).to(codes)
            self.zero_grad()
            F.l1_loss(self._pixels((codes - mean) / std + noise), batch).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            factor = min(1, (step + 1) / _WARMUP_STEPS) * min(1, (1 - step / steps) / _COOLDOWN)
            for optimiser, rate in ((adam, _RATE), (muon, _MUON_RATE)):
                for group in optimiser.param_groups:
                    group["lr"] = rate * factor
                optimiser.step()
        self.zero_grad()

    def compress(self, pixels: Tensor) -> Tensor:
        return ((self._codes(pixels) - self.mean) / self.std).permute(0, 3, 1, 2).contiguous()

    def expand(self, endpoints: Tensor) -> Tensor:
        return self._pixels(endpoints.permute(0, 2, 3, 1).contiguous())

    def _codes(self, pixels: Tensor) -> Tensor:
        return self.down(self.patches(pixels).permute(0, 2, 3, 1).contiguous())

    def _pixels(self, codes: Tensor) -> Tensor:
        return unfold(self.fine(unfold(self.coarse(codes), 2)), self._half_patch).permute(0, 3, 1, 2)

    def head(self, network: NetworkSettings) -> Head:
        assert self.covariance is not None
        return FilteredHead(self.covariance, network.filter_state)

    def state(self) -> CodecState:
        return CodecState(
            {"size": self.size, "grid": self.shape[1], "channels": self.shape[0]}, self.state_dict()
        )

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        covariance = Covariance(state.tensors["covariance.axes"], state.tensors["covariance.variances"])
        with seeded(0):
            codec = cls(**state.config, covariance=covariance)
        codec.load_state_dict(state.tensors)
        return codec.requires_grad_(False)


def _moments(codes: Tensor) -> tuple[Tensor, Tensor]:
    """Of each channel of (B, H, W, channels)."""
    variance, mean = torch.var_mean(codes, (0, 1, 2), correction=0)
    return mean, (variance + 1e-5).sqrt()

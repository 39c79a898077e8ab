"""The designs that ablations.py tries. Those that the product does not offer are patched into it here."""

from contextlib import ExitStack
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.modalities.image import fitting
from bibridge.modalities.image.codec import as_pixels
from bibridge.modalities.image.patch_pca import PatchPCACodec
from bibridge.model.covariance import Covariance
from bibridge.networks import ditxa
from bibridge.networks.layers import linear, modulate
from bibridge.runtime.registry import CODECS

# The laptop recipe, and one change to it at a time.
SETTINGS = {
    "default": {},
    "raw score": {"network.output": "raw"},
    "text by squared error": {"network.classify_tokens": False},
    "unfiltered state": {"network.filter_state": False},
    "one network": {"network.shared": True},
    "uniform times": {"times.kind": "uniform"},
    "volatility 0.95": {"transport.volatility": 0.95},
    "source by its MLP alone": {"network.source_as_input": False},
    "source by cross-attention": {
        "network": {"cross_attention": True, "source_as_input": False, "source_mlp": 0}
    },
    "AdamW": {"train.optimizer": "adamw"},
    "learned codec": {},
    "RMSNorm": {},
    "SwiGLU": {},
    "3 blocks": {"network.depth": 3},
    "3 blocks, shared modulation": {"network.depth": 3},
}


def patched(design: str) -> ExitStack:
    changes = {
        "RMSNorm": [patch.object(ditxa, "normalise_and_modulate", _rms_norm_and_modulate)],
        "SwiGLU": [patch.object(ditxa, "feed_forward", SwiGLU)],
        "3 blocks, shared modulation": [patch.object(ditxa.DiTXA, "__init__", _with_shared_modulation)],
        "learned codec": [
            patch.object(fitting, "PatchPCACodec", LearnedCodec),
        ],
    }
    stack = ExitStack()
    for change in changes.get(design, []):
        stack.enter_context(change)
    return stack


def _rms_norm_and_modulate(h: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return modulate(F.rms_norm(h, h.shape[-1:], eps=1e-6), shift, scale)


class SwiGLU(nn.Module):
    """With as many weights as the GELU MLP."""

    def __init__(self, width: int, ratio: int) -> None:
        super().__init__()
        hidden = round(2 * ratio * width / 3 / 8) * 8
        self.up, self.down = linear(width, 2 * hidden), linear(hidden, width)

    def forward(self, h: Tensor) -> Tensor:
        gate, value = self.up(h).chunk(2, dim=-1)
        return self.down(F.silu(gate) * value)


class _Offset(nn.Module):
    def __init__(self, shared: nn.Linear) -> None:
        super().__init__()
        # In a tuple, so that the network alone owns the weights.
        self.shared, self.offset = (shared,), nn.Parameter(torch.zeros(shared.out_features))

    def forward(self, context: Tensor) -> Tensor:
        return self.shared[0](context) + self.offset


def _with_shared_modulation(network: ditxa.DiTXA, *arguments: object, build=ditxa.DiTXA.__init__) -> None:
    build(network, *arguments)
    network.modulation = network.blocks[0].modulation
    for block in network.blocks:
        block.modulation = _Offset(network.modulation)


class LearnedCodec(PatchPCACodec):
    """A convolutional autoencoder that starts as the patch PCA, and learns to decode through latent noise."""

    kind = "learned"
    _STEPS, _BATCH, _NOISE = 800, 64, 0.2

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__(*arguments, **keywords)
        channels, fold = self.shape[0], self.size // self.grid // 2
        self.down = nn.Sequential(
            nn.Conv2d(3, 48, 4, 2, 1), nn.GELU(), nn.Conv2d(48, 48, 3, 1, 1), nn.GELU(),
            nn.Conv2d(48, 128, fold, fold), nn.GELU(), nn.Conv2d(128, channels, 1),
        )  # fmt: skip
        self.up = nn.Sequential(
            nn.Conv2d(channels, 48 * fold**2, 1), nn.PixelShuffle(fold), nn.GELU(), nn.Conv2d(48, 48, 3, 1, 1),
            nn.GELU(), nn.Conv2d(48, 48, 3, 1, 1), nn.GELU(), nn.Conv2d(48, 12, 3, 1, 1), nn.PixelShuffle(2),
        )  # fmt: skip
        for last in (self.down[-1], self.up[-2]):
            nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)

    @classmethod
    def fit(cls, squares, grid: int, channels: int) -> "LearnedCodec":
        device = "cuda" if torch.cuda.is_available() else "cpu"
        codec, pixels = (
            super().fit(squares, grid, channels).to(device),
            as_pixels(torch.tensor(squares)).to(device),
        )
        optimiser = torch.optim.AdamW(codec.parameters(), fused=True)
        for step in range(cls._STEPS):
            optimiser.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 30, 1 - step / cls._STEPS)
            batch = pixels[torch.randint(len(pixels), (cls._BATCH,), device=device)]
            codes = codec.compress(batch)
            error = F.mse_loss(codec.expand(codes + cls._NOISE * torch.randn_like(codes)), batch)
            optimiser.zero_grad()
            (error + 0.1 * (codes.square().mean() - 1).square()).backward()
            optimiser.step()
        codec.requires_grad_(False).covariance = Covariance.fit(codec.compress(pixels).cpu())
        return codec.cpu()

    def compress(self, pixels: Tensor) -> Tensor:
        return super().compress(pixels) + self.down(pixels)

    def expand(self, endpoints: Tensor) -> Tensor:
        return super().expand(endpoints) + self.up(endpoints)

    @classmethod
    def from_state(cls, state) -> "LearnedCodec":
        codec = super().from_state(state)
        codec.load_state_dict(state.tensors)
        return codec.requires_grad_(False)


CODECS.add(LearnedCodec.kind, LearnedCodec, __name__)

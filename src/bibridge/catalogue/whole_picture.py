"""A picture as one short vector, and a decoder that learns to draw it sharply while the bridge trains."""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.catalogue.palette import colour_shares, fit_palette, recoloured
from bibridge.catalogue.sharpener import Sharpener
from bibridge.config.recipe import Recipe
from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise
from bibridge.core.transport import Transport
from bibridge.modalities.picture.jitter import jittered
from bibridge.modalities.picture.square import ImageCodec, as_pixels
from bibridge.model.codec import AuxiliaryLoss, CodecState
from bibridge.runtime.devices import full_precision, seeded

COMPONENTS, COLOURS = 256, 96
CODE = COLOURS + COMPONENTS
_THUMBNAIL = 32
_SHARE_JITTERED = 0.3
_DECODER_SHARE = 0.375
"""Of each batch, for the decoder to learn from."""
_COLOUR_CAST = 0.015
_CODE_NOISE = 0.4
_LEAST_DEVIATION = 0.05


class WholeImageCodec(ImageCodec):
    """The code is how much there is of each colour of a palette, and a thumbnail's principal components.

    It fills the end of the endpoint. The decoder needs the pixels too, so a stored row is the code and those.
    """

    kind = "whole-image"
    preset = "compact"
    mean: Tensor
    components: Tensor
    """(thumbnail values, COMPONENTS), with orthonormal or zero columns."""
    palette: Tensor
    centre: Tensor
    scales: Tensor
    """(CODE,). The components share one scale, so distances between them are distances between pictures."""
    deviations: Tensor

    def __init__(self, size: int, width: int, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.size, self.shape = size, (width, 1, 1)
        for name in ("mean", "components", "palette", "centre", "scales", "deviations"):
            self.register_buffer(name, tensors[name])
        with seeded(0):
            self.decoder = Sharpener(CODE, size)

    @classmethod
    def fit(cls, squares: np.ndarray, width: int) -> Self:
        """Fit to (N, size, size, 3) uint8 images, for endpoints of `width` numbers."""
        thumbnails = torch.cat(
            [_thumbnails(as_pixels(rows)) for rows in torch.from_numpy(squares).split(256)]
        )
        mean = thumbnails.flatten(1).mean(0)
        rows = thumbnails.flatten(1) - mean
        with seeded(0):
            axes = torch.svd_lowrank(rows, min(COMPONENTS + 64, len(rows)), niter=3)[2][:, :COMPONENTS]
        # Stored in half precision, these are most of the codec's file.
        components = F.pad(axes, (0, COMPONENTS - axes.shape[1])).half().float()
        palette = fit_palette(thumbnails, COLOURS)
        raw = torch.cat([colour_shares(thumbnails, palette), rows @ components], dim=1)
        variances = raw.var(0, correction=0)
        scales = torch.cat([part.mean().expand_as(part) for part in variances.split([COLOURS, COMPONENTS])])
        scales = scales.sqrt().clamp(min=_LEAST_DEVIATION)
        tensors = {"mean": mean, "components": components, "palette": palette, "centre": raw.mean(0)}
        deviations = (variances.sqrt() / scales).clamp(min=_LEAST_DEVIATION)
        return cls(squares.shape[1], width, tensors | {"scales": scales, "deviations": deviations})

    @property
    def gains(self) -> Tensor:
        """(width,): what brings the coordinates of a source to a like scale."""
        return F.pad(self.deviations.rsqrt(), (self.shape[0] - CODE, 0))

    def compress(self, pixels: Tensor) -> Tensor:
        return torch.cat([self._codes(_thumbnails(pixels)), pixels.flatten(1)], dim=1)[..., None, None]

    def endpoint(self, stored: Tensor) -> Tensor:
        return F.pad(stored[:, :CODE].float(), (0, 0, 0, 0, self.shape[0] - CODE, 0))

    def expand(self, endpoints: Tensor) -> Tensor:
        codes = endpoints.flatten(1)[:, -CODE:]
        flat = torch.addmm(self.mean, (codes * self.scales)[:, COLOURS:], self.components.T)
        sketch = F.interpolate(flat.unflatten(1, (3, _THUMBNAIL, _THUMBNAIL)), self.size, mode="bilinear")
        return self.decoder(codes * self.deviations.rsqrt(), sketch)

    def drawn(self, endpoints: Tensor) -> Tensor:
        """In a new pairing of a shape and a colour, the shares are right more often than the components are."""
        pixels = self.expand(endpoints).float().clamp(-1, 1)
        shares = (endpoints.flatten(1)[:, -CODE:] * self.scales + self.centre)[:, :COLOURS]
        return recoloured(pixels, _thumbnails(pixels), shares, self.palette)

    @torch.no_grad()
    def stored_as(self, endpoints: Tensor) -> Tensor:
        """The stored rows of pictures that a model drew."""
        pixels = self.expand(endpoints).clamp(-1, 1).flatten(1)[..., None, None]
        return torch.cat([endpoints[:, -CODE:], pixels], dim=1).half()

    @torch.no_grad()
    def as_source(self, stored: Tensor, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        if not amount:
            return endpoints
        chosen = noise.uniform() < _SHARE_JITTERED
        rows = _worth_computing(chosen, endpoints)
        its_noise, result = noise.of_rows(rows), endpoints.clone()
        with full_precision(endpoints.device):
            moved = jittered(_thumbnails(self._pixels(stored[rows])), amount, its_noise)
            moved += _COLOUR_CAST * its_noise.normal(moved[:, :, :1, :1])
            result[rows, -CODE:, 0, 0] = self._codes(moved.clamp(-1, 1))
        return torch.lerp(endpoints, result, per_row(chosen, endpoints))

    def auxiliary_loss(self, recipe: Recipe) -> AuxiliaryLoss:
        return AuxiliaryLoss(
            "pixels",
            self.decoder.requires_grad_(True),
            None,
            lambda stored: _DECODER_SHARE * len(stored),
            self._pixel_loss,
        )

    def _pixel_loss(self, stored: Tensor, transport: Transport, noise: SeededNoise) -> Tensor:
        """From codes under noise, so that the decoder also mends what the bridge gets slightly wrong."""
        chosen, codes = noise.uniform() < _DECODER_SHARE, stored[:, :CODE, 0, 0].float()
        errors = _CODE_NOISE * per_row(noise.uniform(), codes) * self.deviations.sqrt() * noise.normal(codes)
        rows = _worth_computing(chosen, codes)
        drawn, pixels = self.expand((codes + errors)[rows]).float(), self._pixels(stored[rows])
        # What overshoots white is clipped later, and allowing it is what keeps a background clean.
        drawn = torch.where((pixels > 0.99) & (drawn > pixels), pixels, drawn)
        losses = F.smooth_l1_loss(drawn, pixels, beta=0.2, reduction="none").mean((1, 2, 3))
        return (losses * chosen[rows].to(losses)).sum()

    def _codes(self, thumbnails: Tensor) -> Tensor:
        parts = colour_shares(thumbnails, self.palette), (thumbnails.flatten(1) - self.mean) @ self.components
        return (torch.cat(parts, dim=1) - self.centre) / self.scales

    def _pixels(self, stored: Tensor) -> Tensor:
        return stored[:, CODE:].reshape(-1, 3, self.size, self.size).float()

    def state(self) -> CodecState:
        tensors = self.state_dict() | {"components": self.components.half()}
        return CodecState({"size": self.size, "width": self.shape[0]}, tensors)

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        codec = cls(**state.config, tensors=state.tensors)
        codec.load_state_dict(state.tensors)
        return codec


def _thumbnails(pixels: Tensor) -> Tensor:
    if pixels.shape[-1] % _THUMBNAIL == 0:
        return F.avg_pool2d(pixels, pixels.shape[-1] // _THUMBNAIL)
    if pixels.device.type == "mps":  # It refuses adaptive pooling between sizes that do not divide.
        return F.adaptive_avg_pool2d(pixels.cpu(), _THUMBNAIL).to(pixels.device)
    return F.adaptive_avg_pool2d(pixels, _THUMBNAIL)


def _worth_computing(chosen: Tensor, like: Tensor) -> Tensor | slice:
    """The chosen rows, and never none. A GPU would have to stop and count them, so it takes all."""
    if like.device.type != "cpu":
        return slice(None)
    return chosen.nonzero()[:, 0] if chosen.any() else slice(1)

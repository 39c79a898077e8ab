"""Pixels as endpoints. Both sides get three channels, so that grey, colour and labels can meet on one bridge."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.config.recipe import NetworkSettings, TimeSettings
from bibridge.core.times import TrainingTimes
from bibridge.modalities.picture.formats import Format, Labels, Scale, Size, Tones
from bibridge.modalities.picture.heads import LabelHead, SpectralHead, spread_out, to_spectrum
from bibridge.model.codec import Codec, Codecs, CodecState
from bibridge.model.heads import Head

CHANNELS = 3
_LEAST_POWER = 1e-4


class PictureCodec(Codec):
    """Raw items are pictures from `open_as_stored`, and stored rows are their format's pixels.

    `shape` is that of a training crop. Endpoints may have any height and width.
    """

    format: Format
    format_type: type[Format]

    def __init__(self, format: Format, scale: Scale, crop: int, **tensors: Tensor) -> None:
        super().__init__()
        self.format, self.scale, self.modality = format, scale, format.noun
        self.shape, self._tensors = (CHANNELS, crop, crop), list(tensors)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.contiguous())

    @abstractmethod
    def pixels(self, endpoints: Tensor) -> np.ndarray:
        """(B, H, W, channels): the inverse of `endpoint`."""

    def store(self, raw: Sequence[Image.Image]) -> np.ndarray:
        """Of pictures of one size."""
        return np.stack([self.format.pixels(picture, self.scale.working(picture.size)) for picture in raw])

    def decode(self, endpoints: Tensor, size: Size | None = None) -> list[Image.Image]:
        rows = self.pixels(endpoints)
        resizing = size is not None and size != (rows.shape[2], rows.shape[1])
        return [
            self.format.picture(self.format.resized(row, size) if size and resizing else row) for row in rows
        ]

    def state(self) -> CodecState:
        config = {"format": self.format.config(), "scale": asdict(self.scale), "crop": self.shape[1]}
        return CodecState(config, {name: getattr(self, name) for name in self._tensors})

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        config = state.config
        return cls(
            cls.format_type(**config["format"]), Scale(**config["scale"]), config["crop"], **state.tensors
        )


class ToneCodec(PictureCodec):
    kind, format_type = "tones", Tones
    mean: Tensor
    deviation: Tensor
    axes: Tensor
    power: Tensor

    @classmethod
    def of(cls, format: Tones, scale: Scale, crops: np.ndarray) -> Self:
        """Fitted to some training `crops` (N, side, side, channels)."""
        values = torch.from_numpy(crops).float()
        mean = values.mean((0, 1, 2))
        deviation = (values - mean).square().mean().sqrt().clamp(min=1e-3 * ((format.high - format.low) or 1))
        colours = ((values - mean) / deviation).expand(-1, -1, -1, CHANNELS)
        rows = colours.flatten(0, 2)
        axes = torch.linalg.eigh(rows.T @ rows / len(rows)).eigenvectors.T.flip(0)
        power = to_spectrum((colours @ axes.T).permute(0, 3, 1, 2)).square().mean(0).clamp(min=_LEAST_POWER)
        return cls(format, scale, crops.shape[1], mean=mean, deviation=deviation, axes=axes, power=power)

    def endpoint(self, stored: Tensor) -> Tensor:
        values = (stored.float() - self.mean) / self.deviation
        return values.expand(-1, -1, -1, CHANNELS).permute(0, 3, 1, 2).contiguous()

    def pixels(self, endpoints: Tensor) -> np.ndarray:
        values = endpoints if self.format.channels == CHANNELS else endpoints.mean(1, keepdim=True)
        return (values.permute(0, 2, 3, 1) * self.deviation + self.mean).cpu().numpy()

    def head(self, network: NetworkSettings) -> Head:
        return SpectralHead(self.axes, self.power)


class LabelCodec(PictureCodec):
    """Each class is a point on a sphere, so that none lies between two others as its colour may."""

    kind, format_type = "labels", Labels
    codes: Tensor

    @classmethod
    def of(cls, format: Labels, scale: Scale, crop: int) -> Self:
        return cls(format, scale, crop, codes=spread_out(len(format.keys), CHANNELS) * CHANNELS**0.5)

    def endpoint(self, stored: Tensor) -> Tensor:
        return self.codes[stored[..., 0].long()].permute(0, 3, 1, 2).contiguous()

    def pixels(self, endpoints: Tensor) -> np.ndarray:
        nearest = [(row.permute(1, 2, 0) @ self.codes.T).argmax(2, keepdim=True) for row in endpoints]
        return torch.stack(nearest).byte().cpu().numpy()

    def head(self, network: NetworkSettings) -> Head:
        return LabelHead(self.codes, network.outputs * CHANNELS)

    def training_times(self, times: TimeSettings) -> TrainingTimes:
        """As for tokens: at low noise the likelihood alone settles the class, so there is nothing to learn."""
        if times.kind != "noise-level":
            return super().training_times(times)
        return TrainingTimes(times.kind, times.text_mean, times.text_std, times.margin)


def picture_codecs(codecs: Codecs) -> tuple[PictureCodec, PictureCodec]:
    both: Any = codecs
    return both.x0, both.x1

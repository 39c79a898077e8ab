"""The pixels of a pair's side as endpoints, at the picture's own resolution."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.config.recipe import NetworkSettings, Recipe, TimeSettings
from bibridge.core.times import TrainingTimes
from bibridge.modalities.picture.content import Content
from bibridge.modalities.picture.finish import picture_finish
from bibridge.modalities.picture.heads import LabelHead, TonesHead, is_known, spread_out
from bibridge.modalities.picture.labels import Labels
from bibridge.modalities.picture.picture import Picture
from bibridge.modalities.picture.scale import Scale
from bibridge.modalities.picture.tones import Tones
from bibridge.model.codec import Codec, Codecs, CodecState
from bibridge.model.finish import Finish
from bibridge.model.heads import Head

_CLASSES_IN_THREE_CHANNELS = 32


class PictureCodec(Codec):
    """Raw items are flat pictures, and stored rows are their content's pixels, on the grid of the pair's finer side.

    `shape` is that of a training crop, and endpoints may have any height and width. The side with fewer channels is
    filled up with zeros.
    """

    content: Content
    content_type: ClassVar[type[Content]]
    multiple: ClassVar[int] = 16
    """Of the sides of the endpoints that its network gets."""
    is_local: ClassVar[bool] = True
    """Whether its head looks at each pixel alone, which tiles and intervals rely on."""

    def __init__(
        self,
        content: Content,
        scale: Scale,
        shape: Sequence[int],
        flips: Sequence[int] = (),
        **tensors: Tensor,
    ) -> None:
        """`flips` are the axes, 0 for down and 1 for across, along which the training pairs may be mirrored."""
        super().__init__()
        self.content, self.scale, self.modality = content, scale, content.noun
        self.shape, self.flips, self._tensors = tuple(shape), tuple(flips), list(tensors)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.contiguous())

    @property
    def channels(self) -> int:
        """How many of an endpoint's are its own."""
        return own_channels(self.content)

    @abstractmethod
    def pixels(self, endpoints: Tensor) -> np.ndarray:
        """(B, H, W, channels): the inverse of `endpoint`."""

    def working_pixels(self, conformed: Picture, zoom: float = 1) -> np.ndarray:
        """As the model sees a picture."""
        working = self.scale.working(conformed.size, zoom)
        if working != self.scale.full(conformed.size):
            return self.content.pixels(conformed, working)
        return self.content.enlarged(self.content.pixels(conformed), self.scale.factor)

    def own_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Back on this side's own grid, unless the model scales pictures down."""
        factor = self.scale.factor if self.scale.size >= self.scale.largest else 1
        height, width = (length - length % factor for length in pixels.shape[:2])
        return self.content.reduced(pixels[:height, :width], factor)

    def store(self, raw: Sequence[Picture]) -> np.ndarray:
        """Of pictures of one size."""
        return np.stack([self.working_pixels(self.content.conformed(picture)) for picture in raw])

    def padded_endpoint(self, pixels: np.ndarray) -> Tensor:
        """For (B, H, W, channels), which are mirrored at the bottom and the right up to the `multiple`."""
        missing = [(0, -side % self.multiple) for side in pixels.shape[1:3]]
        return self.endpoint(
            torch.from_numpy(np.pad(pixels, [(0, 0), *missing, (0, 0)], "symmetric")).to(self.device)
        )

    def decode(self, endpoints: Tensor) -> list[Picture]:
        return [
            self.content.picture(self.content.values(self.own_pixels(row))) for row in self.pixels(endpoints)
        ]

    def state(self) -> CodecState:
        config = {"content": asdict(self.content), "scale": asdict(self.scale)}
        config |= {"shape": list(self.shape), "flips": list(self.flips)}  # type: ignore[dict-item]
        return CodecState(config, {name: getattr(self, name) for name in self._tensors})

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        config = state.config
        content, scale = cls.content_type(**config["content"]), Scale(**config["scale"])
        return cls(content, scale, config["shape"], config["flips"], **state.tensors)

    def _filled_up(self, values: Tensor) -> Tensor:
        """(B, H, W, channels) -> (B, C, H, W), with 0, which is the mean, for what is missing."""
        return (
            F.pad(values.nan_to_num(0, 0, 0), (0, self.shape[0] - self.channels))
            .permute(0, 3, 1, 2)
            .contiguous()
        )


class ToneCodec(PictureCodec):
    """Each channel has zero mean and unit variance. Red, green and blue share one scale, which keeps their hues."""

    kind, content_type = "picture-tones", Tones
    content: Tones
    mean: Tensor
    deviation: Tensor

    @staticmethod
    def moments(content: Tones, pixels: np.ndarray) -> dict[str, Tensor]:
        """Its tensors, from training `pixels` (N, channels)."""
        values = np.ma.masked_invalid(pixels.astype(np.float64))
        variance = values.var(0).filled(0)
        if content.is_colour:
            variance[:3] = variance[:3].mean()
        deviation = np.maximum(np.sqrt(variance), 1e-3 * content.span)
        return {
            "mean": torch.tensor(values.mean(0).filled(0)).float(),
            "deviation": torch.tensor(deviation).float(),
        }

    def endpoint(self, stored: Tensor) -> Tensor:
        return self._filled_up((stored.float() - self.mean) / self.deviation)

    def pixels(self, endpoints: Tensor) -> np.ndarray:
        return (endpoints[:, : self.channels].permute(0, 2, 3, 1) * self.deviation + self.mean).cpu().numpy()

    def head(self, network: NetworkSettings) -> Head:
        return TonesHead(self.channels, network.patch)

    def finish(self, recipe: Recipe) -> Finish | None:
        return picture_finish(recipe, self.channels) if self.is_local else None

    def without_missing(self, endpoints: Tensor, stored: Tensor) -> Tensor:
        return endpoints * F.pad(is_known(stored), (0, 0, 0, 0, 0, self.shape[0] - self.channels))


class LabelCodec(PictureCodec):
    """Each class is a point on a sphere, so that none lies between two others as its colour may."""

    kind, content_type = "picture-labels", Labels
    codes: Tensor

    @staticmethod
    def codes_for(content: Labels) -> dict[str, Tensor]:
        return {
            "codes": spread_out(len(content.classes), own_channels(content)) * own_channels(content) ** 0.5
        }

    @property
    def channels(self) -> int:
        return self.codes.shape[1]

    def endpoint(self, stored: Tensor) -> Tensor:
        stored = stored.float()
        return self._filled_up(self.codes[stored[..., 0].nan_to_num(0).long()] * ~stored.isnan())

    def pixels(self, endpoints: Tensor) -> np.ndarray:
        rows = endpoints[:, : self.channels].permute(0, 2, 3, 1)
        nearest = [torch.cat([(lines @ self.codes.T).argmax(2) for lines in row.split(64)]) for row in rows]
        return torch.stack(nearest)[..., None].half().cpu().numpy()

    def head(self, network: NetworkSettings) -> Head:
        return LabelHead(
            F.pad(self.codes, (0, self.shape[0] - self.channels)), network.outputs * self.shape[0]
        )

    def training_times(self, times: TimeSettings) -> TrainingTimes:
        """As for tokens: at low noise the likelihood alone settles the class, so there is nothing to learn."""
        if times.kind != "noise-level":
            return super().training_times(times)
        return TrainingTimes(times.kind, times.text_mean, times.text_std, times.margin, times.at_source)


def own_channels(content: Content) -> int:
    if isinstance(content, Labels):
        return 3 if len(content.classes) <= _CLASSES_IN_THREE_CHANNELS else 6
    return content.channels


def picture_codecs(codecs: Codecs) -> tuple[PictureCodec, PictureCodec]:
    both: Any = codecs
    return both.x0, both.x1

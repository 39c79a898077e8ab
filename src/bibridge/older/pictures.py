"""Picture pairs as version 2 learned them: scaled down, in three channels, and through a head that filters spectra."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bibridge.config.recipe import NetworkSettings
from bibridge.core.observation import Observation
from bibridge.modalities.picture.codec import LabelCodec, ToneCodec
from bibridge.modalities.picture.heads import mixed
from bibridge.model.codec import CodecState
from bibridge.model.heads import Head, Reading
from bibridge.runtime.devices import full_precision

_DTYPES = {"1": "bool", "I;16": "uint16", "I": "int32", "F": "float32"}
# The variance of what a guess leaves unexplained, as a multiple of the data's own, and the output that calls for it.
_RESIDUALS = ((0.03, -4.0), (0.3, -1.5), (3.0, 1.0))


def migrated_state(state: CodecState) -> CodecState:
    """A side was described by Pillow's mode, and its classes by their colours."""
    old, crop = state.config["format"], state.config["crop"]
    content: dict[str, Any] = {"dtype": _DTYPES.get(old["mode"], "uint8"), "is_colour": old["mode"] == "RGB"}
    if "keys" not in old:
        content |= {end: [old[end]] * (3 if content["is_colour"] else 1) for end in ("low", "high")}
    elif old["mode"] == "P":
        content |= {"classes": list(map(old["palette"].index, old["keys"])), "palette": old["palette"]}
    else:
        content["classes"] = [key & {"1": 1, "L": 255}.get(old["mode"], -1) for key in old["keys"]]
    config = {"content": content, "scale": state.config["scale"], "shape": [3, crop, crop], "flips": [1]}
    return CodecState(config, state.tensors)


class SpectralToneCodec(ToneCodec):
    """Grey fills all three channels."""

    kind, multiple, is_local = "tones", 1, False
    axes: Tensor
    power: Tensor

    def endpoint(self, stored: Tensor) -> Tensor:
        values = ((stored.float() - self.mean) / self.deviation).nan_to_num(0, 0, 0)
        return values.expand(-1, -1, -1, 3).permute(0, 3, 1, 2).contiguous()

    def pixels(self, endpoints: Tensor) -> np.ndarray:
        return super().pixels(endpoints if self.channels == 3 else endpoints.mean(1, keepdim=True))

    def head(self, network: NetworkSettings) -> Head:
        return SpectralHead(self.axes, self.power)


class UntiledLabelCodec(LabelCodec):
    kind, multiple, is_local = "labels", 1, False


def cosine_basis(size: int, device: torch.device) -> Tensor:
    """(frequencies, places): the orthonormal DCT-II."""
    steps = torch.arange(size, device=device, dtype=torch.float32)
    turns = (steps[:, None] * (2 * steps + 1)) % (4 * size)
    return torch.cos(turns * (math.pi / (2 * size))) * ((1 + (steps[:, None] > 0)) / size).sqrt()


def to_spectrum(pictures: Tensor) -> Tensor:
    """(..., H, W)"""
    rows, columns = (cosine_basis(side, pictures.device) for side in pictures.shape[-2:])
    return rows @ pictures @ columns.T


def from_spectrum(spectra: Tensor) -> Tensor:
    rows, columns = (cosine_basis(side, spectra.device) for side in spectra.shape[-2:])
    return rows.T @ spectra @ columns


class SpectralHead(Head):
    """For tones: a Wiener filter of the data's own spectrum, whose strength the network sets at each pixel.

    A picture has little power at fine scales, so a filter takes most of the noise out at every level. An untrained
    network therefore draws clouds of the right roughness, where one with a unit prior would leave speckle.
    """

    axes: Tensor
    power: Tensor

    def __init__(self, axes: Tensor, power: Tensor) -> None:
        """`axes` (3, 3) has the principal colours as rows, and `power` (3, h, w) their variance at each frequency."""
        super().__init__()
        # The codec saves them, so these copies are not part of the weights.
        self.register_buffer("axes", axes, persistent=False)
        self.register_buffer("power", power, persistent=False)

    def shown(self, seen: Observation) -> Tensor:
        with full_precision(seen.noisy.device):
            ratio = self._signal_to_noise(seen)
            return from_spectrum(to_spectrum(mixed(self.axes, seen.noisy)) * (ratio / (1 + ratio)))

    def expected(self, reading: Reading) -> Tensor:
        """The guess, and its log variance, are along the principal colours."""
        guess, log_variance, seen = reading
        log_variance = torch.zeros_like(guess) if log_variance is None else log_variance
        with full_precision(guess.device):
            ratio, left = self._signal_to_noise(seen), to_spectrum(mixed(self.axes, seen.noisy) - guess)
            expected, passed = guess, torch.zeros_like(ratio)
            for variance, threshold in _RESIDUALS:
                gain = 1 - 1 / (1 + variance * ratio)
                expected = expected + torch.sigmoid(2 * log_variance - threshold) * from_spectrum(
                    left * (gain - passed)
                )
                passed = gain
            return mixed(self.axes.T, expected)

    def _signal_to_noise(self, seen: Observation) -> Tensor:
        """(B or 1, 3, H, W). The power at a frequency is a density, so it holds for pictures of any size."""
        power = F.interpolate(
            self.power.log()[None], seen.noisy.shape[2:], mode="bilinear", align_corners=True
        )
        return power.exp() * seen.precision

"""The first three stages of a frozen ResNet-18 (He et al. 2016), from timm's weights without timm."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTHS = (64, 128, 256)


class _Layer(nn.Module):
    """A convolution with its batch norm folded in."""

    weight: Tensor
    bias: Tensor

    def __init__(self, name: str, norm: str, inputs: int, outputs: int, side: int, stride: int = 1) -> None:
        super().__init__()
        self.names, self.stride = (name, norm), stride
        weight = torch.randn(outputs, inputs, side, side) * (inputs * side**2) ** -0.5
        self.register_buffer("weight", weight.bfloat16().contiguous(memory_format=torch.channels_last))
        self.register_buffer("bias", torch.zeros(outputs))

    def take(self, weights: Mapping[str, Tensor]) -> None:
        name, norm = self.names
        scale = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5).rsqrt()
        self.weight.copy_(weights[f"{name}.weight"] * scale[:, None, None, None])
        self.bias.copy_(weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight.to(x.dtype), self.bias, self.stride, self.weight.shape[-1] // 2)


class _Block(nn.Module):
    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _Layer(f"{name}.conv1", f"{name}.bn1", inputs, outputs, 3, stride)
        self.second = _Layer(f"{name}.conv2", f"{name}.bn2", outputs, outputs, 3)
        self.skip: nn.Module = nn.Identity()
        if stride > 1:
            self.skip = _Layer(f"{name}.downsample.0", f"{name}.downsample.1", inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


class ResNet(nn.Module):
    """Its weights are random until it `take`s trained ones."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _Layer("conv1", "bn1", 3, WIDTHS[0], 7, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_Block(f"layer{number}.0", inputs, width), _Block(f"layer{number}.1", width, width))
            for number, (inputs, width) in enumerate(zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False), start=1)
        )

    def take(self, weights: Mapping[str, Tensor]) -> None:
        for layer in self.modules():
            if isinstance(layer, _Layer):
                layer.take(weights)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """(B, 3, H, W) of about unit variance -> (B, h, w, width) for each stage."""
        x = pictures.contiguous(memory_format=torch.channels_last)
        x = F.max_pool2d(self.stem(x), 3, 2, 1).relu_()
        return [(x := stage(x)).permute(0, 2, 3, 1) for stage in self.stages]

"""The [image] and [finish] sections of a recipe."""

from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveInt

from bibridge.config.settings import Settings, Share
from bibridge.runtime.limits import Limit


class ImageSettings(Settings):
    section = "image"
    kept = ("vae", "size", "grid", "channels")
    not_inherited = ("smallest_side",)
    limits: ClassVar = {"size": Limit.IMAGE_SIZE}

    vae: str | None = None
    """A diffusers `AutoencoderKL` that encodes the images."""
    size: PositiveInt = 32
    """Images are scaled and centre-cropped to this square."""
    grid: PositiveInt | None = None
    """Without a VAE, the patches along a side. By default the size decides."""
    channels: PositiveInt | None = None
    """The principal components that stand for a patch. Without it or `grid`, pictures stay pixels."""
    smallest_side: PositiveInt = 1
    """Smaller images are skipped."""

    @property
    def keeps_pixels(self) -> bool:
        return not (self.vae or self.channels or self.grid)


class FinishSettings(Settings):
    section = "finish"

    share: Share = 0.0
    """The last part of the budget, in which a feature loss and a critic sharpen pictures."""
    features: str | None = "timm/resnet18.a1_in1k"
    """The ResNet-18 whose features are compared, on the hub or in a folder. With none, it has random weights."""
    critic: NonNegativeFloat = 0.15
    """The critic's weight, which each row's error multiplies. More gives sharper and less varied pictures."""

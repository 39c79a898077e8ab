"""Images as the posterior means of a diffusers AutoencoderKL (appendix I)."""

from typing import Any, Self

from torch import Tensor

from bibridge.core.noise import SeededNoise
from bibridge.modalities.picture.square import ImageCodec
from bibridge.model.codec import CodecState
from bibridge.runtime.devices import autocast, fast_dtype
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.runtime.pretrained import load_weights


class VAECodec(ImageCodec):
    """The unscaled mean is stored, as in the authors' data. The weights are saved with the model."""

    kind = "vae"

    def __init__(self, vae: Any, size: int) -> None:
        super().__init__()
        reduction = self.reduction(vae)
        if size % reduction:
            raise BibridgeError(
                f"This VAE needs an image.size that is a multiple of {reduction}, not {size}."
            )
        self.vae, self.size = vae.eval().requires_grad_(False), size
        self.shape = (vae.config.latent_channels, size // reduction, size // reduction)
        self.scale, self.shift = vae.config.scaling_factor, vae.config.shift_factor or 0.0

    @staticmethod
    def reduction(vae: Any) -> int:
        return 2 ** (len(vae.config.block_out_channels) - 1)

    @classmethod
    def from_pretrained(cls, name: str, size: int) -> Self:
        return cls(load_weights("diffusers", "AutoencoderKL", name), size)

    def augmented(self, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        """Not at all, since going through the VAE would cost far more than a step of training."""
        return endpoints

    def compress(self, pixels: Tensor) -> Tensor:
        with autocast(pixels.device, fast_dtype(pixels.device)):
            return self.vae.encode(pixels).latent_dist.mean

    def endpoint(self, stored: Tensor) -> Tensor:
        return (stored.float() - self.shift) * self.scale

    def expand(self, endpoints: Tensor) -> Tensor:
        return self.vae.decode(endpoints / self.scale + self.shift).sample

    def state(self) -> CodecState:
        vae_config = {key: value for key, value in self.vae.config.items() if not key.startswith("_")}
        return CodecState({"size": self.size, "vae": vae_config}, self.vae.state_dict())

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        vae = import_extra("diffusers", "pretrained").AutoencoderKL.from_config(state.config["vae"])
        vae.load_state_dict(state.tensors)
        return cls(vae, state.config["size"])

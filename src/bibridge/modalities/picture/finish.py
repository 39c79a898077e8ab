"""Sharp pictures: a loss on the features of a frozen network, and a critic of those features."""

from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.func import functional_call

from bibridge.config.recipe import Recipe
from bibridge.core.noise import SeededNoise
from bibridge.modalities.picture.settings import FinishSettings
from bibridge.model.finish import Finish
from bibridge.networks.convolutions import normalise_places
from bibridge.networks.layers import linear
from bibridge.networks.resnet import WIDTHS, ResNet
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, first_line

_CRITIC_WIDTH = 64
# The network's strides then fall differently on each picture. Otherwise it would teach a grid.
_ZOOM, _JITTER = 1.375, 0.1


def picture_finish(recipe: Recipe, channels: int) -> Finish | None:
    """For endpoints whose first `channels` are a picture's."""
    return PictureFinish(recipe[FinishSettings], channels) if recipe[FinishSettings].share else None


class _Critic(nn.Module):
    """Judges each place of one stage's features, and sees the source and the noise level there."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.features_in, self.context_in = linear(width, _CRITIC_WIDTH), linear(channels + 1, _CRITIC_WIDTH)
        self.rest = nn.Sequential(
            nn.LeakyReLU(0.2),
            linear(_CRITIC_WIDTH, _CRITIC_WIDTH),
            nn.LeakyReLU(0.2),
            linear(_CRITIC_WIDTH, 1),
        )

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        """(B, places) logits."""
        return self.rest(self.features_in(features) + self.context_in(context)).float().flatten(1)


class PictureFinish(Finish):
    def __init__(self, settings: FinishSettings, channels: int) -> None:
        super().__init__()
        self.settings, self.channels, self.begins_at = settings, channels, 1 - settings.share
        # A checkpoint holds these weights too, so a run resumes as it began, with or without a connection.
        self.resnet = _resnet(settings.features)
        self.critics = nn.ModuleList(_Critic(width, 3) for width in WIDTHS)

    def losses(
        self, made: Tensor, real: Tensor, source: Tensor, log_noise: Tensor, noise: SeededNoise
    ) -> tuple[Tensor, Tensor]:
        zoom, across, down, first = (noise.uniform().to(made) for _ in range(4))
        view = partial(_view, zoom=zoom, across=across, down=down)
        of_made = map(normalise_places, self.resnet(view(_three(made, self.channels, first))))
        with torch.no_grad():
            of_real = list(map(normalise_places, self.resnet(view(_three(real, self.channels, first)))))
            level = log_noise.clamp(-3, 3).to(made).reshape(-1, 1, 1, 1)
            source = _three(source, source.shape[1], torch.zeros_like(first))

        # Where little is left to invent, a critic can only guess, and its gradient would drown the squared error's.
        weight = (
            self.settings.critic * (made.detach() - real)[:, : self.channels].square().mean((1, 2, 3)).sqrt()
        )
        own, critics = [], []
        for critic, fake, true in zip(self.critics, of_made, of_real, strict=True):
            coarse = view(source, side=true.shape[1:3]).permute(0, 2, 3, 1)
            context = torch.cat([coarse, level.expand(*coarse.shape[:3], 1)], dim=-1)
            frozen = {name: weight.detach() for name, weight in critic.named_parameters()}
            fooled = functional_call(critic, frozen, (fake, context)).mean(1)
            own.append((fake - true).float().square().mean((1, 2, 3)) - weight * fooled)
            hinges = F.relu(1 + critic(fake.detach(), context)) + F.relu(1 - critic(true, context))
            critics.append(hinges.mean(1))
        return torch.stack(own).mean(0), torch.stack(critics).mean(0)


def _three(endpoints: Tensor, channels: int, first: Tensor) -> Tensor:
    """(B, 3, H, W): grey as three equal colours, and of more than three, the next three from a share `first` on."""
    if channels in (1, 3):
        return endpoints[:, :channels].expand(-1, 3, -1, -1)
    chosen = ((first[:, None] * channels).long() + torch.arange(3, device=first.device)) % channels
    return endpoints.take_along_dim(chosen[..., None, None], dim=1)


def _view(
    pictures: Tensor, zoom: Tensor, across: Tensor, down: Tensor, side: tuple[int, ...] | None = None
) -> Tensor:
    """Enlarged, and moved a little by the three uniform draws (B,)."""
    height, width = side or [round(_ZOOM * length) for length in pictures.shape[2:]]

    def places(count: int, shift: Tensor) -> Tensor:
        middles = (2 * torch.arange(count, device=shift.device) + 1) / count - 1
        return (middles * (1 + _JITTER * (2 * zoom[:, None] - 1)) + _JITTER * (2 * shift[:, None] - 1)).clamp(
            -1, 1
        )

    grid = torch.broadcast_tensors(places(width, across)[:, None], places(height, down)[:, :, None])
    return F.grid_sample(pictures, torch.stack(grid, dim=-1), padding_mode="reflection", align_corners=False)


def _resnet(name: str | None) -> ResNet:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    network = ResNet()
    if name is None:
        return network
    file = Path(name).expanduser() / "model.safetensors"
    try:
        if not file.parent.is_dir():
            file = Path(str(try_to_load_from_cache(name, file.name) or hf_hub_download(name, file.name)))
        network.take(load_file(file))
    except Exception as error:  # The hub, the disk and the file's reader all raise their own kinds.
        if name != FinishSettings().features:
            raise BibridgeError(
                f"finish.features = {name} is no ResNet-18 that can be read: {first_line(error)}"
            ) from error
        say(
            f"{name} cannot be fetched, so pictures are finished without its weights, and will be less sharp."
        )
    return network

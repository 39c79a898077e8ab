"""A plain pix2pix (Isola et al. 2017): run_pix2pix.py PAIRS.npz MADE.npy CPU_SECONDS

It has the paper's 70-pixel PatchGAN, losses and Adam, and likewise learns from one whole picture a step and normalises
each by its own statistics. For a CPU it is half as wide, with five levels and no dropout. Its rate falls to zero over
the second half of the time.
"""

import sys
import time
from itertools import count, pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.networks.precision import cpu_has_bfloat16

_WIDTHS, _RATE, _L1_WEIGHT = (32, 64, 128, 256, 256), 2e-4, 100


class Generator(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.down = nn.ModuleList([nn.Conv2d(inputs, _WIDTHS[0], 4, 2, 1)])
        self.up = nn.ModuleList([nn.ConvTranspose2d(2 * _WIDTHS[0], outputs, 4, 2, 1)])
        for level, (fine, coarse) in enumerate(pairwise(_WIDTHS), start=2):
            self.down.append(halving(fine, coarse))
            doubling = nn.ConvTranspose2d(coarse * (1 + (level < len(_WIDTHS))), fine, 4, 2, 1)
            self.up.insert(0, nn.Sequential(doubling, nn.BatchNorm2d(fine)))

    def forward(self, h: Tensor) -> Tensor:
        skips = [(h := layer(h)) for layer in self.down][:-1]
        for layer in self.up[:-1]:
            h = torch.cat([layer(h.relu()), skips.pop()], 1)
        return self.up[-1](h.relu()).float().tanh()


def halving(inputs: int, outputs: int, stride: int = 2) -> nn.Module:
    return nn.Sequential(nn.LeakyReLU(0.2), nn.Conv2d(inputs, outputs, 4, stride, 1), nn.BatchNorm2d(outputs))


def patch_critic(inputs: int) -> nn.Module:
    a, b, c, d, _ = _WIDTHS
    last = nn.LeakyReLU(0.2), nn.Conv2d(d, 1, 4, 1, 1)
    return nn.Sequential(nn.Conv2d(inputs, a, 4, 2, 1), halving(a, b), halving(b, c), halving(c, d, 1), *last)


def one_of(pairs: Tensor) -> Tensor:
    batch = pairs[torch.randint(len(pairs), (1,))]
    return (batch.flip(3) if torch.rand(()) < 0.5 else batch).contiguous(memory_format=torch.channels_last)


def main(file: str, made: str, seconds: str) -> None:
    a, b, new = (
        2 * torch.from_numpy(np.load(file)[name]).permute(0, 3, 1, 2) - 1 for name in ("a", "b", "new")
    )
    torch.manual_seed(0)
    pairs, channels = torch.cat([a, b], 1), [a.shape[1], b.shape[1]]
    networks = [
        each.to(memory_format=torch.channels_last)
        for each in (Generator(*channels), patch_critic(sum(channels)))
    ]
    generator, critic = networks
    optimisers = [torch.optim.Adam(each.parameters(), _RATE, (0.5, 0.999), fused=True) for each in networks]

    def update(optimiser: torch.optim.Optimizer, loss: Tensor, left: float) -> None:
        optimiser.param_groups[0]["lr"] = _RATE * min(1, 2 * left)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    def logits(source: Tensor, target: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=cpu_has_bfloat16()):
            return critic(torch.cat([source, target], 1)).float()

    began = time.process_time()
    for step in count():
        if (left := 1 - (time.process_time() - began) / float(seconds)) <= 0:
            print(f"pix2pix made {step:,} steps.")
            break
        source, real = one_of(pairs).split(channels, 1)
        with torch.autocast("cpu", enabled=cpu_has_bfloat16()):
            fake = generator(source)
        told_apart = F.softplus(logits(source, fake.detach())) + F.softplus(-logits(source, real))
        update(optimisers[1], told_apart.mean() / 2, left)
        update(
            optimisers[0], F.softplus(-logits(source, fake)).mean() + _L1_WEIGHT * F.l1_loss(fake, real), left
        )
    with torch.no_grad():
        np.save(made, (torch.cat([*map(generator, new.split(1))]).permute(0, 2, 3, 1).numpy() + 1) / 2)


if __name__ == "__main__":
    main(*sys.argv[1:])

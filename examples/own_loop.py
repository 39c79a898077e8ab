"""Your own training loop: a bridge between a ring and four clusters. Run: python examples/own_loop.py [STEPS]"""

import sys

import matplotlib.pyplot as plt
import torch
from torch import nn

from bibridge.core import Bridge


def pairs(count):
    """A point on a ring goes with a cluster at one of the two corners on its side, left or right."""
    ring = 1.4 * nn.functional.normalize(torch.randn(count, 2)) + 0.05 * torch.randn(count, 2)
    corner = torch.stack([ring[:, 0].sign(), torch.randn(count).sign()], dim=1)
    return ring, corner + 0.15 * torch.randn(count, 2)


def net(state, t, source, mode):
    time = torch.cos(t[:, None] * torch.arange(8) * torch.pi)
    return mlp(torch.cat([state, source, time, nn.functional.one_hot(mode, 4)], dim=1))


torch.manual_seed(0)
mlp = nn.Sequential(nn.Linear(16, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, 2))
bridge, optimiser, steps = (
    Bridge(),
    torch.optim.Adam(mlp.parameters()),
    int(sys.argv[1]) if sys.argv[1:] else 5000,
)
for step in range(steps):
    optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
    optimiser.zero_grad()
    bridge.loss(net, *pairs(256)).backward()
    optimiser.step()

x0, x1 = pairs(1000)
panels = {
    "forward, from the ring": (bridge.sample(net, x0), x0),
    "reverse, from the clusters": (bridge.sample(net, x1, reverse=True), x1),
    "variations of the clusters": (bridge.vary(net, x1, strength=0.5), x1),
}
for axes, (title, (made, start)) in zip(
    plt.subplots(1, 3, figsize=(10, 3.6))[1], panels.items(), strict=True
):
    axes.scatter(*start.T, s=4, color="lightgrey")
    axes.scatter(*made.T, s=4, c=start[:, 0] > 0, cmap="coolwarm")  # Red started on the right.
    axes.set(title=title, xlim=(-2, 2), ylim=(-2, 2), aspect="equal")
plt.savefig("own-loop.png", bbox_inches="tight")

"""Your own network in bibridge's trainer, with a callback and an extra loss term.

Run: python examples/own_network.py [STEPS]. Stop it with Ctrl-C, and the same command resumes.
"""

import math
import sys

import numpy as np
import torch
from torch import nn

import bibridge
from bibridge.plugins import register_network


@register_network("gated")
class GatedMLP(nn.Module):
    """The keyword-only parameters are the settings gated.hidden and gated.layers."""

    def __init__(self, shape, *, hidden: int = 128, layers: int = 2):
        super().__init__()
        size = math.prod(shape)
        self.inputs, self.modes = nn.Linear(2 * size + 8, hidden), nn.Embedding(4, hidden)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 2 * hidden), nn.GLU())
            for _ in range(layers)
        )
        self.outputs = nn.Linear(hidden, size)

    def forward(self, state, t, source, mode):
        time = torch.cos(t[:, None] * torch.arange(8, device=t.device) * torch.pi)
        h = self.inputs(torch.cat([state.flatten(1), source.flatten(1), time], dim=1)) + self.modes(mode)
        for block in self.blocks:
            h = h + block(h)
        return self.outputs(h).view_as(state)


def absolute_error(prediction):
    """One number for each row, which is added to the bridge's own loss."""
    return 0.1 * (prediction.expected - prediction.target).abs().flatten(1).mean(1)


def show(step):
    if step.step % 500 == 0:
        print(f"step {step.step}: {step.losses}")


if __name__ == "__main__":
    # Two tables: an angle and a radius, and the point that they stand for.
    polar = np.random.default_rng(0).uniform([0, 1], [3, 2], size=(2000, 2))
    points = polar[:, 1:] * np.c_[np.cos(polar[:, 0]), np.sin(polar[:, 0])]
    bibridge.train(
        source=polar,
        target=points,
        out="runs/gated",
        steps=int(sys.argv[1]) if sys.argv[1:] else 3000,
        set={"network.kind": "gated", "gated.hidden": 96},
        callbacks=[show],
        extra_loss=absolute_error,
    )
    pipe = bibridge.Pipeline.from_pretrained("runs/gated")
    print(
        "The angle 1.57 at the radius 1.5 is near (0, 1.5):", pipe.translate([[1.57, 1.5]], count=64).mean(1)
    )

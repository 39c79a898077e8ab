"""A user's module, with a network, a codec and a task. It uses public names alone."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

import bibridge
from bibridge.plugins import Codec, Task, register_codec, register_network, register_task


@register_network("toy-net")
class ToyNet(nn.Module):
    """With dropout and running statistics, which the built-in networks lack."""

    def __init__(self, shape, *, hidden=48):
        super().__init__()
        size = math.prod(shape)
        self.mlp = nn.Sequential(
            nn.Linear(2 * size + 5, hidden),
            nn.BatchNorm1d(hidden),
            nn.SiLU(),
            nn.Dropout(0.02),
            nn.Linear(hidden, size),
        )

    def forward(self, state, t, source, mode):
        inputs = [state.flatten(1), source.flatten(1), t[:, None], nn.functional.one_hot(mode, 4)]
        return self.mlp(torch.cat(inputs, dim=1)).view_as(state)


@register_codec("angle")
@dataclass
class Angle(Codec):
    """Degrees, as a point on a circle. Its fit draws at random, so a resumed run must not fit again."""

    turn: np.ndarray
    radius: torch.Tensor
    unit: str

    @classmethod
    def fit(cls, items, *, radius: float = 1.4):
        return cls(np.random.default_rng().uniform(0, 6, 1), torch.tensor(radius), "degrees")

    def encode(self, items):
        angles = np.radians(items) + self.turn
        return float(self.radius) * np.c_[np.cos(angles), np.sin(angles)]

    def decode(self, endpoints):
        return list(np.degrees(np.arctan2(*endpoints.numpy().T[::-1]) - self.turn) % 360)


@register_task("compass")
class Compass(Task):
    defaults = {"network.width": 32, "network.depth": 1, "train.batch_size": 64}  # noqa: RUF012

    def claims(self, data):
        return str(data).endswith(".compass")

    def read(self, data, *, capitals=False, notes=""):
        assert not notes or Path(notes).exists()
        words, degrees = zip(*json.loads(Path(data).read_text()), strict=True)
        return bibridge.Pairs(
            [word.upper() if capitals else word for word in words], degrees, ("text", "angle")
        )

    def scores(self, made, true, reverse):
        return {"Named rightly": np.array(made) == np.array(true)} if reverse else {}


def write_compass(path, rows=200):
    random = np.random.default_rng(0)
    sides = random.integers(4, size=rows)
    words, degrees = (
        np.array(["north", "east", "south", "west"])[sides],
        90 * sides + 45 + random.normal(0, 8, rows),
    )
    path.write_text(json.dumps(list(zip(words.tolist(), degrees.tolist(), strict=True))))
    return path

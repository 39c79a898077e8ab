"""How real a set of pictures looks to DINOv2-small, which no loss of ours has seen."""

import io
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.spatial.distance import cdist, pdist

from bibridge.modalities.picture.dino import Dino

_JUDGE, _JUDGE_SIZE, _BLUR = "facebook/dinov2-small", 112, 4


def read_split(path: Path, split: str, *picture_columns: str) -> dict[str, list[Any]]:
    """The columns of one split of a Parquet file, with those that are named opened as pictures."""
    columns = pq.read_table(path, filters=[("split", "==", split)]).to_pydict()
    for name in picture_columns:
        cells = (cell["bytes"] if isinstance(cell, dict) else cell for cell in columns[name])
        columns[name] = [Image.open(io.BytesIO(cell)) for cell in cells]
    return columns


def as_floats(pictures: list[Image.Image]) -> np.ndarray:
    """(N, H, W, 1 or 3), from 0 to 1."""
    stack = np.stack([np.atleast_3d(each.convert("RGB") if each.mode == "P" else each) for each in pictures])
    return stack.astype(np.float32) / np.iinfo(stack.dtype).max


def as_colours(pixels: np.ndarray) -> np.ndarray:
    """(N, H, W, 3) uint8, of `as_floats`."""
    return np.broadcast_to((255 * pixels.clip(0, 1)).round().astype(np.uint8), (*pixels.shape[:3], 3)).copy()


@cache
def _judge() -> Dino:
    return Dino(_JUDGE, _JUDGE_SIZE, torch.device("cpu"))


def features(pixels: np.ndarray) -> np.ndarray:
    """The class token beside the mean patch, each of length 1."""
    return torch.cat([F.normalize(part) for part in _judge().summaries(as_colours(pixels))], 1).numpy()


def energy_distance(made: np.ndarray, real: np.ndarray) -> float:
    return float(2 * cdist(made, real).mean() - pdist(made).mean() - pdist(real).mean())


class Realism:
    def __init__(self, real: np.ndarray) -> None:
        small = (Image.fromarray(each).reduce(_BLUR) for each in as_colours(real))
        blurred = as_floats([each.resize(real.shape[2:0:-1], Image.Resampling.BICUBIC) for each in small])
        self.real = features(real)
        self._of_blur = energy_distance(features(blurred), self.real)

    def unreal(self, made: np.ndarray) -> float:
        """Of `features`: 0 is like the real pictures, and 1 is as far from them as their four-fold blur."""
        return energy_distance(made, self.real) / self._of_blur


def save_sheet(lines: list[np.ndarray], path: Path, columns: int) -> None:
    """A line for each stack of `as_floats`, with pictures from all over it."""
    shown = (as_colours(line[:: max(1, len(line) // columns)][:columns]) for line in lines)
    Image.fromarray(np.vstack([np.hstack(list(line)) for line in shown])).save(path)

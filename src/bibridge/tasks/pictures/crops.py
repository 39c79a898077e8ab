"""Augmentation, alike on both sides. Nothing is resampled, so noise, sharpness and labels stay as they are."""

from collections.abc import Sequence

import numpy as np
import torch

from bibridge.data.batches import Batch
from bibridge.modalities.picture.picture import Size

# Of a crop's side: how far it may aim past the border, where it then stops. Otherwise borders would seldom be seen.
_OVERSHOOT = 1 / 8


def cropped(
    sides: Sequence[np.ndarray], crop: int, flips: Sequence[int], random: np.random.Generator
) -> list[np.ndarray]:
    """One square from the same place in each (slices, H, W, channels). A smaller picture is mirrored to fill it.

    It is turned over, half the time, along each of the axes `flips`.
    """
    window = []
    for length in sides[0].shape[1:3]:
        room = max(0, length - crop)
        beyond = int(min(room, crop) * _OVERSHOOT)
        start = min(room, max(0, int(random.integers(-beyond, room + beyond + 1))))
        window.append(slice(start, start + crop))
    axes = tuple(axis for axis in flips if random.random() < 0.5)
    place = random.integers(len(sides[0]))
    squares = [np.flip(side[place, window[0], window[1]], axes) for side in sides]
    missing = [(0, crop - length) for length in squares[0].shape[:2]]
    return [np.pad(square, [*missing, (0, 0)], "symmetric") for square in squares]


def middle(size: Size, side: int, unit: int = 1) -> tuple[slice, slice]:
    """The rows and columns of the middle, up to `side` pixels, in whole `unit`s."""
    starts = (max(0, length - side) // 2 // unit * unit for length in size[::-1])
    rows, columns = (slice(start, start + side // unit * unit) for start in starts)
    return rows, columns


def middles(
    sides: Sequence[np.ndarray], side: int, unit: int = 1, place: int | None = None
) -> list[np.ndarray]:
    """(H, W, channels) from the middle of each (slices, H, W, channels), in the middle slice or that at `place`."""
    rows, columns = middle(sides[0].shape[2:0:-1], side, unit)
    return [np.array(each[len(each) // 2 if place is None else place, rows, columns]) for each in sides]


def batch_of(crops: Sequence[Sequence[np.ndarray]]) -> Batch:
    return Batch(*(torch.from_numpy(np.stack(side)) for side in zip(*crops, strict=True)))

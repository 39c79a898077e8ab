"""Augmentation, alike on both sides. Nothing is resampled, so noise, sharpness and labels stay as they are."""

from collections.abc import Sequence

import numpy as np
import torch

from bibridge.data.batches import Batch

# Of a crop's side: how far it may aim past the border, where it then stops. Otherwise borders would seldom be seen.
_OVERSHOOT = 1 / 8


def cropped(
    sides: Sequence[np.ndarray], crop: int, flip: bool, random: np.random.Generator
) -> list[np.ndarray]:
    """One square from the same place in each (H, W, channels). A smaller picture is mirrored to fill it."""
    window = []
    for length in sides[0].shape[:2]:
        room = max(0, length - crop)
        beyond = int(min(room, crop) * _OVERSHOOT)
        start = min(room, max(0, int(random.integers(-beyond, room + beyond + 1))))
        window.append(slice(start, start + crop))
    step = -1 if flip and random.random() < 0.5 else 1
    squares = [side[window[0], window[1]][:, ::step] for side in sides]
    missing = [(0, crop - length) for length in squares[0].shape[:2]]
    return [np.pad(square, [*missing, (0, 0)], "symmetric") for square in squares]


def batch_of(crops: Sequence[Sequence[np.ndarray]]) -> Batch:
    return Batch(*(torch.from_numpy(np.stack(side)) for side in zip(*crops, strict=True)))

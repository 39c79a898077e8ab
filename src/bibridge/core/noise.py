"""Randomness as an object, so that it can be seeded per row, recorded or left out."""

import copy
import hashlib
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Protocol

import torch
from torch import Tensor

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_UNIFORM_BITS = 23  # Every (k + 1/2) / 2^23 is exact in float32.


class Noise(Protocol):
    def normal(self, like: Tensor) -> Tensor:
        """The next standard normal draw, of the shape, type and device of `like`."""


class SeededNoise:
    """Row i's numbers are a hash of (seed, i, draw, coordinate), whatever batch the row is in.

    A hash needs no generator per row, which matters with millions of sampled cells.
    `purpose` tells apart streams that share a seed.
    """

    def __init__(self, seed: int, rows: Tensor, purpose: str = "sample") -> None:
        digest = hashlib.blake2b(f"{purpose}:{seed}".encode(), digest_size=8).digest()
        self._keys = _scramble(rows.long() * _GOLDEN_GAMMA + int.from_bytes(digest, "little", signed=True))
        self._used = 0

    def of_rows(self, rows: Tensor | slice) -> "SeededNoise":
        """A new stream for some of the rows, which leaves this one the same whichever they are."""
        self._used += 1
        branch = copy.copy(self)
        branch._keys = _scramble(self._keys[rows] + self._used)
        return branch

    def uniform(self) -> Tensor:
        """(B,) float64 on the device of the rows, strictly between 0 and 1."""
        return self._uniforms(1, self._keys.device)[:, 0].double()

    def normal(self, like: Tensor) -> Tensor:
        device = like.device if like.is_cuda else self._keys.device
        uniform = self._uniforms(math.prod(like.shape[1:]), device)
        return _to_normal(uniform).reshape(like.shape).to(like)

    def _uniforms(self, count: int, device: torch.device) -> Tensor:
        counters = torch.arange(self._used + 1, self._used + count + 1, device=device)
        self._used += count
        bits = _scramble(self._keys.to(device)[:, None] + counters * _GOLDEN_GAMMA)
        return _to_uniform(bits)


class PlacedNoise(SeededNoise):
    """For tiles (B, C, H, W) of larger pictures. A pixel's numbers follow from its place, whatever tile it is in."""

    def __init__(self, seed: int, rows: Tensor, corners: Tensor, purpose: str = "sample") -> None:
        """`corners` (B, 2) are each tile's top and left in its picture."""
        super().__init__(seed, rows, purpose)
        self._corners = corners

    def normal(self, like: Tensor) -> Tensor:
        device = like.device if like.is_cuda else self._keys.device
        planes, down, across = (torch.arange(length, device=device) for length in like.shape[1:])
        keys = _scramble(self._keys.to(device)[:, None] + (self._used + 1 + planes) * _GOLDEN_GAMMA)
        self._used += len(planes)
        top, left = self._corners.to(device).T[..., None, None, None]
        bits = _scramble(
            keys[..., None, None] + (((top + down[:, None]) << 32) + left + across) * _GOLDEN_GAMMA
        )
        return _to_normal(_to_uniform(bits)).to(like)


class StratifiedNoise:
    """For `count` samples of each row, one after another: first draws that cover the space evenly.

    They are Sobol points, shifted at random for each row, so each alone is still standard normal.
    """

    def __init__(self, seed: int, rows: Tensor, count: int) -> None:
        self._count = count
        self._shifts: SeededNoise | None = SeededNoise(seed, rows, "shift")
        self._later = SeededNoise(seed, (rows[:, None] * count + torch.arange(count)).flatten())

    def normal(self, like: Tensor) -> Tensor:
        if self._shifts is None:
            return self._later.normal(like)
        size, shifts, self._shifts = math.prod(like.shape[1:]), self._shifts, None
        uniform = (
            shifts._uniforms(size, torch.device("cpu"))[:, None] + _sobol_points(self._count, size)
        ) % 1
        return _to_normal(uniform.clamp_(2**-24, 1 - 2**-24)).reshape(like.shape).to(like)


class ScaledNoise:
    """With less noise than it was trained on, a model keeps nearer to its likeliest targets."""

    def __init__(self, noise: Noise, scale: float) -> None:
        self._noise, self._scale = noise, scale

    def normal(self, like: Tensor) -> Tensor:
        return self._scale * self._noise.normal(like)


class RecordedNoise:
    """Plays back given draws, in order."""

    def __init__(self, draws: Iterable[Tensor]) -> None:
        self._draws = iter(draws)

    def normal(self, like: Tensor) -> Tensor:
        return next(self._draws).to(like).expand_as(like)


class NoNoise:
    """Makes a stepper return the mean of its step."""

    def normal(self, like: Tensor) -> Tensor:
        return torch.zeros_like(like)


@lru_cache(maxsize=4)
def _sobol_points(count: int, size: int) -> Tensor:
    return torch.quasirandom.SobolEngine(size, scramble=True, seed=0).draw(count)


def _to_uniform(bits: Tensor) -> Tensor:
    return _top_bits(bits, _UNIFORM_BITS).float().add_(0.5).div_(2**_UNIFORM_BITS)


def _to_normal(uniform: Tensor) -> Tensor:
    return uniform.mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))


def _top_bits(x: Tensor, count: int) -> Tensor:
    return (x >> (64 - count)).bitwise_and_(2**count - 1)


def _scramble(x: Tensor) -> Tensor:
    """The SplitMix64 output function (Steele et al. 2014), on int64 that wraps around."""
    x = (x ^ _top_bits(x, 34)).mul_(0xBF58476D1CE4E5B9 - 2**64)
    x = x.bitwise_xor_(_top_bits(x, 37)).mul_(0x94D049BB133111EB - 2**64)
    return x.bitwise_xor_(_top_bits(x, 33))

"""The two ways along a bridge. Time is the paper's: x0 (text, early cells) is at 0 and x1 at 1."""

from enum import StrEnum
from typing import TypeVar

from torch import Tensor

T = TypeVar("T")


class Direction(StrEnum):
    FORWARD = "forward"
    REVERSE = "reverse"

    @classmethod
    def of(cls, reverse: bool) -> "Direction":
        return cls.REVERSE if reverse else cls.FORWARD

    @property
    def opposite(self) -> "Direction":
        return Direction.REVERSE if self is Direction.FORWARD else Direction.FORWARD

    @property
    def start_time(self) -> float:
        return 0.0 if self is Direction.FORWARD else 1.0

    def order(self, at_zero: T, at_one: T) -> tuple[T, T]:
        """Two things that belong to the ends of the bridge, as (source, target)."""
        return (at_zero, at_one) if self is Direction.FORWARD else (at_one, at_zero)

    def progress(self, t: Tensor) -> Tensor:
        """Time since the source. The map is its own inverse."""
        return t if self is Direction.FORWARD else 1 - t

"""Carrying cells from any time of a model to any other, or between the control and a condition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, floor
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate
from bibridge.core.noise import Noise, NoNoise
from bibridge.core.times import time_at_log_noise
from bibridge.core.transport import BrownianBridge
from bibridge.modalities.cell.codec import CellCodec, codecs_in_time
from bibridge.modalities.cell.conditions import Conditions
from bibridge.modalities.cell.times import clock, place_among
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.runtime.registry import MIGRATIONS
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources, sample_targets


class Segment(NamedTuple):
    """One run of the sampler. Places count the model's times from 0, and may lie between two."""

    span: int
    """Its place among the model's spans."""
    start: float
    end: int


@dataclass(frozen=True)
class Trajectory:
    model: BridgeModel
    start: float
    end: float
    source: CellCodec
    target: CellCodec
    told: Tensor | None = None
    """(1, features): what the network is told of a screen's condition."""

    @classmethod
    def of(
        cls,
        model: BridgeModel,
        direction: Direction,
        from_time: str | float | None = None,
        to_time: str | float | None = None,
        to: Any = None,
    ) -> Self:
        """A time that is left out is the model's first or last, as `direction` says. `to` is a condition."""
        codecs = codecs_in_time(model.codecs)
        if conditions := codecs[-1].conditions:
            if (from_time, to_time) != (None, None):
                raise BibridgeError("This model has conditions, and no times. Name one with --to.")
            if to is None and len(conditions.names) > 1:
                raise BibridgeError(f"Give --to one of the conditions: {some_of(conditions.names, 200)}.")
            return cls.under(
                model,
                direction,
                *conditions.choosing(conditions.names[0] if to is None else to, codecs[0].time),
            )
        if to is not None:
            raise BibridgeError("--to names a condition, and this model has times. Give --to-time.")
        times = [codec.time for codec in codecs]
        first, last = direction.order(0, len(times) - 1)
        start = first if from_time is None else place_among(times, from_time, "--from-time")
        end = last if to_time is None else place_among(times, to_time, "--to-time")
        source, target = _codec_at(codecs, start, from_time), _codec_at(codecs, end, to_time)
        if start == end:
            raise BibridgeError(
                f"The cells would go from time {source.time} to time {target.time}. Give --from-time and --to-time "
                f"two different times, from {times[0]} to {times[-1]}."
            )
        if direction is Direction.REVERSE and start < end:
            raise BibridgeError(
                f"From {source.time} to {target.time} is forward in time. Leave out --reverse."
            )
        trajectory = cls(model, start, end, source, target)
        model.require(trajectory.direction)
        if start % 1:
            model.require_state_only("Starting between two observed times")
        return trajectory

    @classmethod
    def under(
        cls, model: BridgeModel, direction: Direction, conditions: Conditions | None, place: int
    ) -> Self:
        """From the control to the condition at `place`, or back."""
        assert conditions is not None
        model.require(direction)
        control, treated = codecs_in_time(model.codecs)
        ends = direction.order(control, treated.named(conditions.names[place]))
        return cls(model, *direction.order(0, 1), *ends, conditions.told(np.array([place])))

    @property
    def direction(self) -> Direction:
        return Direction.of(self.end < self.start)

    def nearest(self, place: float) -> CellCodec:
        return codecs_in_time(self.model.codecs)[round(place)]

    def even_moments(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """`steps` + 1 times in the units of the data, and their places among the model's times."""
        times = [codec.time for codec in codecs_in_time(self.model.codecs)]
        numbers, observed = clock(times), np.arange(len(times))
        numbers = observed if numbers is None else numbers
        first, last = np.interp([self.start, self.end], observed, numbers)
        moments = np.linspace(first, last, steps + 1)
        places = np.interp(moments, np.sort(numbers), numbers.argsort())
        places[[0, -1]] = self.start, self.end
        return moments, places

    def targets(
        self, sampling: Sampling, sources: Sources, count: int, stratified: bool = False
    ) -> Iterator[tuple[slice, Tensor]]:
        """Yields some rows of the sources, and their cells at the end (rows, count, width)."""
        return sample_targets(
            sampling, sources, self.direction, count, stratified, partial(self._cross, sampling)
        )

    def paths(self, sampling: Sampling, sources: Sources, places: np.ndarray) -> Tensor:
        """(places, sources, width): one path for each source, through every observed time on the way."""
        segments = self._segments(skipping=False)

        def cross(
            cells: Tensor, _: Direction, first_row: int, label: Tensor | None, __: Noise | None
        ) -> Tensor:
            return torch.stack(
                list(self._visit(sampling, segments, places.tolist(), cells, first_row, label, None)), 1
            )

        batches = sample_targets(sampling, sources, self.direction, 1, cross=cross)
        return torch.cat([paths[:, 0].cpu() for _, paths in batches]).transpose(0, 1)

    def first_label(self, contexts: Tensor | None, cells: Tensor) -> Tensor | None:
        """For the way to the next observed time."""
        return self._label(self._segments(skipping=False)[0], contexts, cells)

    def _cross(
        self,
        sampling: Sampling,
        cells: Tensor,
        _: Direction,
        first_row: int,
        label: Tensor | None,
        noise: Noise | None,
    ) -> Tensor:
        return next(
            self._visit(sampling, self._segments(skipping=True), [self.end], cells, first_row, label, noise)
        )

    def _segments(self, skipping: bool) -> list[Segment]:
        """With `skipping`, a longer span is taken where there is one, since clones were seen across it."""
        spans, forward = codecs_in_time(self.model.codecs)[-1].spans, self.direction is Direction.FORWARD
        segments, here, sign = [], self.start, 1 if forward else -1
        while sign * (self.end - here) > 0:
            behind = floor(here) if forward else ceil(here)
            ahead = {span[forward]: place for place, span in enumerate(spans) if span[not forward] == behind}
            within = [end for end in ahead if skipping and here == behind and sign * (self.end - end) >= 0]
            end = max(within, key=lambda end: sign * end, default=behind + sign)
            segments.append(Segment(ahead[end], here, end))
            here = end
        return segments

    def _visit(
        self,
        sampling: Sampling,
        segments: list[Segment],
        places: list[float],
        cells: Tensor,
        first_row: int,
        contexts: Tensor | None,
        first_noise: Noise | None,
    ) -> Iterator[Tensor]:
        """The cells (B, width) at each of `places`, which are in the order of travel."""
        between, later = (sampling.noise(first_row, len(cells), purpose) for purpose in ("between", "later"))
        for number, segment in enumerate(segments):
            noise = later if number else first_noise or sampling.noise(first_row, len(cells))
            label = self._label(segment, contexts, cells)
            if segment.start % 1:
                arrived = self._join(sampling, segment, cells, label, noise)
            else:
                arrived = sampling.cross(cells, self.direction, first_row, label, noise)
            at = None
            while places and abs(places[0] - segment.start) < abs(segment.end - segment.start):
                at = at or self._interpolation(segment, cells, arrived, label, between)
                place, *places = places
                yield at(place)
            cells = arrived
        yield from [cells] * len(places)

    def _label(self, segment: Segment, contexts: Tensor | None, cells: Tensor) -> Tensor | None:
        """The network has a label for each context of each span."""
        if self.told is not None:
            return self.told.to(cells.device)
        if len(codecs_in_time(self.model.codecs)) == 2:
            return contexts
        count = max(1, len(self.source.context_names))
        own = torch.zeros(1, dtype=torch.long, device=cells.device) if contexts is None else contexts % count
        return segment.span * count + own

    def _join(
        self, sampling: Sampling, segment: Segment, cells: Tensor, label: Tensor | None, noise: Noise
    ) -> Tensor:
        """Cells of a time that was not observed have no source, so they follow the state-only drift."""
        bridge, direction = self.model.transport, self.direction
        if not isinstance(bridge, BrownianBridge):
            raise BibridgeError(
                "Only a bridge can start between two observed times. Give another --from-time."
            )
        sampling, left = (
            replace(Sampling.along_path(self.model), guidance=0.0),
            abs(segment.end - segment.start),
        )
        # The noise level is A (1 - p) / p when the share p of the way, and of the variance A, is spent.
        level = (bridge.schedule.variance(0.0, 1.0) * left / (1 - left)).log() / 2
        first = float(time_at_log_noise(level[None], bridge, direction))
        grid = torch.linspace(first, direction.order(0.0, 1.0)[1], sampling.steps + 1, dtype=torch.float64)
        return integrate(sampling.predictor(label), cells, grid, sampling.stepper, noise)

    def _interpolation(
        self, segment: Segment, cells: Tensor, arrived: Tensor, label: Tensor | None, noise: Noise
    ) -> Callable[[float], Tensor]:
        """Gives the cells at a place within the segment.

        At the share p of a straight line from x to y, what is random in y given x counts p^2 times, and likewise in
        x given y, so the population is too narrow. Scaling the two by sqrt(p) and sqrt(1 - p) puts that variance
        back, along directions in which this very cell varies: a gene that is silent in its lineage stays silent.
        """
        if (volatility := codecs_in_time(self.model.codecs)[-1].volatility) is not None:
            return MIGRATIONS["cell path"](cells, arrived, segment.start, segment.end, volatility, noise)

        def residual(end: Tensor, given: Tensor, direction: Direction) -> Tensor | float:
            model = self.model
            if (
                segment.start % 1
                or direction not in model.predictor.directions
                or "multistep" not in model.transport.samplers
            ):
                return 0.0
            return end - Sampling.of(model, 0, "multistep", 1, 0.0).cross(
                given, direction, 0, label, NoNoise()
            )

        late, early = (
            residual(arrived, cells, self.direction),
            residual(cells, arrived, self.direction.opposite),
        )

        def at(place: float) -> Tensor:
            p = (place - segment.start) / (segment.end - segment.start)
            return torch.lerp(cells, arrived, p) + (p**0.5 - p) * late + ((1 - p) ** 0.5 - (1 - p)) * early

        return at


def _codec_at(codecs: list[CellCodec], place: float, time: str | float | None) -> CellCodec:
    before, after = codecs[floor(place)], codecs[ceil(place)]
    return before if before is after else before.towards(after, place % 1, str(time))
